# A synthetic config for the demo.
test-list:
- interleaved_to_sharded_partial:
    args:
      buffer-type: [DRAM]
      data-layout: [TILE]
      data-type: [BFLOAT16, BFLOAT8_B]
      out-buffer-type: [L1]
    args-gen: gen_sharded_args
    output-file: synthetic_dram_to_l1.csv
    shape:
      args-sampling-strategy: all
      end-shape: [8, 12, 416, 512]
      interval: [1, 2, 32, 96]
      num-samples: 400
      num-shapes: 1
      start-shape: [1, 2, 64, 32]
