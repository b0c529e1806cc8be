# Alert rules for Prometheus. Add this file to rule_files, and scrape berthd in a job named berth.
groups:
- name: berth
  rules:
  - alert: BerthDown
    expr: up{job="berth"} == 0
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: berthd on {{ $labels.instance }} does not answer. Mounts stay, but nothing new can be mounted.
  - alert: BerthCutOff
    expr: berth_member == 0
    for: 1m
    labels: {severity: critical}
    annotations:
      summary: '{{ $labels.instance }} has lost etcd or is fenced. Run `berth node list`.'
  - alert: BerthStoreFailing
    # A counter appears with its first failure, which increase() alone would miss.
    expr: >-
      increase(berth_store_commits_total{outcome="failed"}[10m]) > 0
      or (berth_store_commits_total{outcome="failed"}
      unless berth_store_commits_total{outcome="failed"} offset 10m)
    labels: {severity: critical}
    annotations:
      summary: berthd on {{ $labels.instance }} cannot store its records. Run `berth doctor`.
  - alert: BerthStalled
    expr: berth_stalled > 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: Work is stalled on {{ $labels.instance }}. Run `berth status`.
  - alert: BerthPluginUnhealthy
    expr: min without (type) (berth_plugin_healthy) == 0
    for: 2m
    labels: {severity: warning}
    annotations:
      summary: Plugin {{ $labels.plugin }} does not answer. Run `berth plugin inspect {{ $labels.plugin }}`.
  - alert: BerthDeviceUnhealthy
    expr: berth_devices{state="unhealthy"} > 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: A device on {{ $labels.instance }} is unhealthy. Run `berth device list`.
  - alert: BerthVolumeAbnormal
    expr: berth_volume_abnormal == 1
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: Volume {{ $labels.volume }} is in trouble. Run `berth volume list -n {{ $labels.namespace }}`.
  - alert: BerthVolumeNearlyFull
    expr: berth_volume_used_percent >= 90 < 98
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: Volume {{ $labels.volume }} is {{ $value }}% full.
  - alert: BerthVolumeFull
    # Unlike the percentage, this outlasts a program that ends for want of room.
    expr: max without (plugin, class, health, scope) (berth_volume_info{health="full"})
    for: 1m
    labels: {severity: critical}
    annotations:
      summary: Volume {{ $labels.volume }} is full. Delete files, or run `berth volume expand`.
  - alert: BerthVolumeOutOfInodes
    expr: berth_volume_used_inodes / berth_volume_inodes >= 0.9
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: Volume {{ $labels.volume }} has room for few more files.
  - alert: BerthScheduleFailing
    expr: berth_schedule_healthy == 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: Schedule {{ $labels.schedule }} has failed or is overdue. Run `berth schedule inspect {{ $labels.schedule }}`.
  # This suits schedules that run daily or more often. The age is infinite until the first copy,
  # and BerthScheduleFailing says if that is late.
  - alert: BerthCopyTooOld
    expr: berth_volume_last_copy_age_seconds > 2 * 86400 < Inf
    for: 15m
    labels: {severity: critical}
    annotations:
      summary: Volume {{ $labels.volume }} has had no good copy for two days.
