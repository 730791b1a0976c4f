# The assertions of tt-metal's profiler regression tests, as rules.
# Keep each test's device log as <test name>.csv, or in a folder of that name, and check them together:
#   workbench check logs/ --rules profiler-regression.yaml --suite post-commit
# Chips ship with some cores disabled. The lists are for 72, 64 and 56 cores (Wormhole), then 130, 120 and 110.
suites:
  post-commit:
    run: [custom_cycle_count*, timestamped_events, device_trace_run]
    # A trace-only capture has no ops.
    allow: [no_device_data]
    rules:
      - name: all five processors report
        run: custom_cycle_count*
        distinct: zones.risc
        equals: 5
      - name: mean kernel time of each processor
        run: custom_cycle_count*
        mean: zones.duration_cycles
        where: {zone: [BRISC-KERNEL, NCRISC-KERNEL, TRISC-KERNEL]}
        per: risc
        above: 20_800
        below: 1_040_000
      - name: spread of each processor's kernel time
        run: custom_cycle_count*
        range: zones.duration_cycles
        where: {zone: "*RISC-KERNEL"}
        per: risc
        at_least: 10
        at_most: 5200
      - name: timestamped events of each processor
        run: timestamped_events
        count: events
        per: [device, core_x, core_y, risc]
        equals: 200
      - name: five trace replays
        run: device_trace_run
        count: zones
        where: {zone: [TRACE-FW, TRACE-KERNEL]}
        per: zone
        equals: 5

  profiler:
    run: [multi_op, dispatch_cores, ethernet_dispatch_cores, trace_run, host_device_sync]
    rules:
      - name: 1,000 ops twice on every core
        run: multi_op
        count: zones
        where: {zone: BRISC-KERNEL}
        one_of: [144_000, 128_000, 112_000, 260_000, 240_000, 220_000]
      # These counts depend on the release. Put in those of yours.
      - name: dispatcher zones
        run: dispatch_cores
        count: zones
        where: {role: dispatch, risc: BRISC}
        near: [600, 1300]
        within: 150
      - name: prefetcher zones
        run: dispatch_cores
        count: zones
        where: {role: prefetch}
        near: [900, 2000]
        within: 1000
      - name: ops with both dispatch figures
        run: dispatch_cores
        count: ops
        where: {dispatch_ns: "*", go_wait_ns: "*"}
        equals: 223
      - name: Ethernet dispatch zones
        run: ethernet_dispatch_cores
        count: zones
        where: {role: [dispatch, prefetch]}
        per: role
        at_least: 500
        at_most: 10_000
      - name: one trace for each op
        run: trace_run
        distinct: ops.trace_id
        where: {replay: "*"}
        per: [device, call_id]
        equals: 1
      - name: no replay is missing
        run: trace_run
        missing_numbers: ops.replay
        where: {replay: "*"}
        per: [device, call_id]
        equals: 0
      - name: every chip has sync data
        run: host_device_sync
        min: sync.samples
        above: 0
      - name: measured clock against the stated one
        run: host_device_sync
        mean: sync.clock_ratio
        per: device
        expected: 1
        margin: 10%

  # These tests fill the buffers on purpose.
  overflow:
    run: [full_buffer, multi_op_buffer_overflow]
    allow: [lost_markers]
    rules:
      - name: 23 ops of 125 zones on five processors of every core
        run: full_buffer
        count: zones
        where: {zone: TEST-FULL, risc: [BRISC, NCRISC, TRISC_*]}
        one_of: [1_035_000, 920_000, 805_000, 1_868_750, 1_725_000, 1_581_250]
      - name: whole buffers on Ethernet cores
        run: full_buffer
        count: zones
        where: {zone: TEST-FULL, risc: ERISC}
        multiple_of: 2875
      - name: data movers keep 1,000 ops
        run: multi_op_buffer_overflow
        count: zones
        where: {zone: [BRISC-KERNEL, NCRISC-KERNEL]}
        per: risc
        one_of: [72_000, 64_000, 56_000, 130_000, 120_000, 110_000]
      - name: compute processors keep 200 ops
        run: multi_op_buffer_overflow
        count: zones
        where: {zone: TRISC-KERNEL}
        per: risc
        one_of: [14_400, 12_800, 11_200, 26_000, 24_000, 22_000]
