# An op sweep, in which some cases are known to fail.
#   workbench check results.json --baseline last-night.json --rules docs/examples/sweep.yaml
suites:
  nightly:
    - pass_rate: cases
      per: sweep
      at_least: 60%
    - no_new_failures: cases
