# Prometheus alert rules. They expect every worker to be scraped under job="streamproc",
# with scrape_interval: 10s. A longer one can miss a stall, since the worker then exits.
# docs/monitoring.md explains the metrics.

groups:
  - name: streamproc
    rules:
      - alert: StreamprocDown
        expr: up{job="streamproc"} == 0 or absent(up{job="streamproc"})
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer. Its log says why."
      - alert: StreamprocStalled
        # A worker exits soon after it has stalled, so one sample must be enough.
        expr: max_over_time(streamproc_stalled[10m]) == 1
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} has stalled, and needs a restart. Its log says why."
      - alert: StreamprocBlocked
        # As in an outage of Kafka, which no restart would shorten.
        expr: count by (instance) (streamproc_lag_seconds > 60 and streamproc_lane_waiting == 1)
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "Lanes of {{ $labels.instance }} wait and fall behind. `streamproc status --url` says for what."
      - alert: StreamprocRestartLoop
        expr: changes(process_start_time_seconds{job="streamproc"}[1h]) >= 3
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} keeps restarting. Its log says why."
      - alert: StreamprocLaneWithoutOwner
        # Each worker counts for the whole fleet, and one that is cut off counts too many.
        expr: min(streamproc_lanes_without_owner) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "No worker runs some lanes. `streamproc status --url` names them."
      - alert: StreamprocOutOfGroup
        expr: streamproc_in_group == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is out of its group, and can take no lane over."
      - alert: StreamprocLaneWithoutStandby
        expr: min(streamproc_lanes_without_standby) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Some lanes have no standby. Add a worker, or set worker.standbys to 0."
      - alert: StreamprocWorkerLeft
        expr: count by (worker) (streamproc_worker_left_timestamp_seconds)
        for: 10m
        labels: { severity: info }
        annotations:
          summary: "{{ $labels.worker }} has left the group, and has not come back."
      - alert: StreamprocIntakeNotReady
        expr: streamproc_intake_ready == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot store events, and producers may drop them."
      - alert: StreamprocIntakeRefuses
        expr: sum by (status) (increase(streamproc_intake_answers_total{status!="200"}[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "Producers were answered {{ $labels.status }}, and may have dropped events."
      - alert: StreamprocLag
        expr: max by (stage) (streamproc_lag_seconds) > 300
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The {{ $labels.stage }} stage is behind. `streamproc status --url` says why."
      - alert: StreamprocWaits
        expr: streamproc_lane_waiting == 1 or streamproc_waits > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} waits. `streamproc status --url` says for what."
      - alert: StreamprocSlowCommits
        expr: histogram_quantile(0.9, sum by (le, stage) (rate(streamproc_commit_seconds_bucket[10m]))) > 2
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Commits take over 2 s. Look at the brokers and the disk."
      - alert: StreamprocDeadLetters
        expr: sum by (source) (increase(streamproc_records_total{outcome="dead letter"}[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.source }} has new dead letters. See `streamproc dead-letters`."
      - alert: StreamprocWatermarkAlarm
        expr: sum by (source) (streamproc_watermark_alarms) > 0
        for: 5m  # a long replay has an alarm until it ends
        labels: { severity: warning }
        annotations:
          summary: "An upstream of {{ $labels.source }} seems to have restarted its offsets, and new records may be dropped. See `streamproc status`."
      - alert: StreamprocSinkFails
        expr: max by (sink) (streamproc_sink_paused + streamproc_sink_retrying) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The sink {{ $labels.sink }} cannot deliver. See `streamproc sinks status`."
      - alert: StreamprocSinkBraked
        expr: max by (sink) (streamproc_sink_held_removals) > 0
        labels: { severity: warning }
        annotations:
          summary: "The sink {{ $labels.sink }} holds a mass removal. See `streamproc sinks plan`."
      - alert: StreamprocWebhookFails
        expr: max by (rule) (streamproc_alerts_failing * streamproc_alerts_queued) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The alert rule {{ $labels.rule }} cannot send. `streamproc status` says why."
      - alert: StreamprocAlertsDropped
        expr: sum by (rule) (increase(streamproc_alerts_total{outcome="dropped"}[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "The alert rule {{ $labels.rule }} has dropped alerts. The log says why."
      - alert: StreamprocAlertsDelayed
        expr: time() - max(streamproc_alerts_scanned_timestamp_seconds) > 900
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Alerts on datasets are delayed. `streamproc status` says why."
      - alert: StreamprocChunksPileUp
        expr: sum by (source) (streamproc_buffered_chunks) > 100
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "Chunked records of {{ $labels.source }} do not get their last slices."
      - alert: StreamprocSourceSilent
        expr: time() - max by (source) (streamproc_last_heard_timestamp_seconds) > 26 * 3600
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.source }} has had no record for more than a day."
