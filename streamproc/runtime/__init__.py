"""What the two runtimes, `embedded` and `fleet`, have in common.

- Reporting: `lane_status` and `waits` say what a process is doing, `batch_stats` and `metrics` what
  it has done.
- Venice: `venice_router` asks a router, `venice_retry` retries, and `venice_swap` decides whether
  a new version forces a resync.
- `intake_queue` carries events from HTTP requests to a runtime, `dead_letters` stores rejected
  records, and `gc_tuning` schedules Python's garbage collector.
"""
