# Every web process gives the same figures, hence `max` and `min`.
groups:
  - name: jobdeck
    rules:
      - alert: JobdeckDown
        expr: absent(jobdeck_poll_lag_seconds)
        for: 5m
        labels: {severity: critical}
        annotations: {summary: No web process of Jobdeck gives metrics. Running jobs go on.}
      - alert: JobdeckWorkersSilent
        expr: min(jobdeck_poll_lag_seconds) > 60
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "Beat or the workers have stopped, so no job starts or ends. Run jobdeck doctor."}
      - alert: JobdeckClusterUnusable
        expr: max by (cluster) (jobdeck_cluster_up) == 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "Cluster {{ $labels.cluster }} does not answer, or turns the portal away."}
      - alert: JobdeckWatcherSilent
        expr: min by (cluster) (jobdeck_watcher_lag_seconds) > 60
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "No watcher follows {{ $labels.cluster }}. Pages lag, and fast logs can lose lines."}
      - alert: JobdeckLogBacklog
        expr: max(jobdeck_log_backlog) > 20
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "The logs of {{ $value }} containers wait to be stored."}
      - alert: JobdeckSlowAdmission
        expr: max(jobdeck_admission_pass_seconds) > 5
        for: 15m
        labels: {severity: warning}
        annotations: {summary: An admission pass takes over five seconds.}
      - alert: JobdeckPodsOverdue
        expr: max(jobdeck_overdue_claims) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: Pods that should have stopped still hold quota. The Quotas page names them.}
      - alert: JobdeckLongWait
        expr: max by (queue) (jobdeck_queue_oldest_wait_seconds) > 86400
        labels: {severity: info}
        annotations: {summary: "A job has waited over a day in {{ $labels.queue }}."}
