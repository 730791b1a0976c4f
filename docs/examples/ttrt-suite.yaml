# tt-mlir's one-op perf tests. The integrity checks already fail a test with no device data.
#   workbench check data/ttrt/synthetic_good --rules docs/examples/ttrt-suite.yaml
suites:
  post-commit:
    - name: the relu test runs a relu
      run: test_perf_relu
      present: ops
      where: {op: Unary, variant: RELU}
    - name: one op a test
      run: test_perf_*
      count: ops
      window: auto
      equals: 1
  profiler:
    - name: time of gelu
      run: test_perf_gelu
      sum: ops.kernel_ns
      window: auto
      expected: 5.9 us
      margin: 5%
      fail_if: higher
