# tt-metal's device-perf check of a model, as rules. The targets are those of the synthetic demo model:
#   workbench check data/ops/synthetic_baseline --rules docs/examples/model-perf.yaml
suites:
  device-perf:
    # AVG DEVICE KERNEL SAMPLES/S: the batch over the mean, across runs, of the plain sum of a column.
    # Too fast fails too, which forces a new target.
    - name: average samples per second
      sum: ops.kernel_ns
      batch: 8
      across_runs: mean
      expected: 555
      margin: 3%
    # MIN DEVICE FW SAMPLES/S comes from the longest run.
    - name: least samples per second with firmware
      sum: ops.fw_ns
      batch: 8
      across_runs: max
      expected: 550
      margin: 3%
      fail_if: lower
    - name: BRISC time between two signposts
      sum: ops.brisc_ns
      start_signpost: encoder_start
      end_signpost: encoder_end
      across_runs: mean
      expected: 6.6 ms
      margin: 3%
    - name: softmax time in the steady state
      sum: ops.kernel_ns
      window: auto
      where: {op: Softmax}
      expected: 1.57 ms
      margin: 3%
      fail_if: higher
