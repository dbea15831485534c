# Prometheus alert rules. They expect every worker to be scraped under job="streamproc".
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
        expr: streamproc_stalled == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} has input and makes no progress. Restart it."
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
