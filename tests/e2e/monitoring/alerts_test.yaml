# For `promtool test rules`. Each alert has a series that sets it off, and one that must not.
rule_files: [../../../examples/monitoring/alerts.yaml]
tests:
- interval: 1m
  input_series:
  - {series: 'up{job="berth",instance="down"}', values: 0x30}
  - {series: 'up{job="other",instance="other"}', values: 0x30}
  - {series: 'berth_member{instance="fenced"}', values: 0x30}
  - {series: 'berth_member{instance="member"}', values: 1x30}
  - {series: 'berth_store_commits_total{instance="first",outcome="failed"}', values: _x25 1x5}
  - {series: 'berth_store_commits_total{instance="again",outcome="failed"}', values: 1+1x30}
  - {series: 'berth_store_commits_total{instance="long-ago",outcome="failed"}', values: 3x30}
  - {series: 'berth_stalled{instance="stuck"}', values: 2x30}
  - {series: 'berth_stalled{instance="brief"}', values: 0x27 1x2}
  - {series: 'berth_plugin_healthy{plugin="nfs",type="csi-node"}', values: 0x30}
  - {series: 'berth_plugin_healthy{plugin="nfs",type="csi-controller"}', values: 0x30}
  - {series: 'berth_plugin_healthy{plugin="local",type="csi-node"}', values: 1x30}
  - {series: 'berth_devices{state="unhealthy"}', values: 1x30}
  - {series: 'berth_devices{state="free"}', values: 3x30}
  - {series: 'berth_volume_abnormal{volume="hung"}', values: 1x30}
  - {series: 'berth_volume_abnormal{volume="fine"}', values: 0x30}
  - {series: 'berth_volume_used_percent{volume="fine"}', values: 89x30}
  - {series: 'berth_volume_used_percent{volume="nearly"}', values: 90x30}
  - {series: 'berth_volume_used_percent{volume="full"}', values: 100x30}
  - {series: 'berth_volume_info{volume="full",health="full"}', values: 1x30}
  - {series: 'berth_volume_info{volume="crashed",health="full"}', values: 1x30}
  - {series: 'berth_volume_info{volume="fine",health="ok"}', values: 1x30}
  - {series: 'berth_volume_used_inodes{volume="mail"}', values: 95x30}
  - {series: 'berth_volume_inodes{volume="mail"}', values: 100x30}
  - {series: 'berth_volume_used_inodes{volume="fine"}', values: 5x30}
  - {series: 'berth_volume_inodes{volume="fine"}', values: 100x30}
  - {series: 'berth_schedule_healthy{schedule="failing"}', values: 0x30}
  - {series: 'berth_schedule_healthy{schedule="nightly"}', values: 1x30}
  - {series: 'berth_volume_last_copy_age_seconds{volume="stale"}', values: 200000+60x30}
  - {series: 'berth_volume_last_copy_age_seconds{volume="fine"}', values: 86000+60x30}
  - {series: 'berth_volume_last_copy_age_seconds{volume="new"}', values: Inf Inf Inf Inf Inf Inf Inf Inf Inf Inf Inf Inf Inf Inf Inf Inf Inf Inf Inf Inf Inf Inf Inf Inf Inf Inf}
  promql_expr_test:
  - expr: sum by (alertname, instance, plugin, state, volume, schedule) (ALERTS{alertstate="firing"})
    eval_time: 29m
    exp_samples:
    - {value: 1, labels: '{alertname="BerthDown",instance="down"}'}
    - {value: 1, labels: '{alertname="BerthCutOff",instance="fenced"}'}
    - {value: 1, labels: '{alertname="BerthStoreFailing",instance="first"}'}
    - {value: 1, labels: '{alertname="BerthStoreFailing",instance="again"}'}
    - {value: 1, labels: '{alertname="BerthStalled",instance="stuck"}'}
    - {value: 1, labels: '{alertname="BerthPluginUnhealthy",plugin="nfs"}'}
    - {value: 1, labels: '{alertname="BerthDeviceUnhealthy",state="unhealthy"}'}
    - {value: 1, labels: '{alertname="BerthVolumeAbnormal",volume="hung"}'}
    - {value: 1, labels: '{alertname="BerthVolumeNearlyFull",volume="nearly"}'}
    - {value: 1, labels: '{alertname="BerthVolumeFull",volume="full"}'}
    - {value: 1, labels: '{alertname="BerthVolumeFull",volume="crashed"}'}
    - {value: 1, labels: '{alertname="BerthVolumeOutOfInodes",volume="mail"}'}
    - {value: 1, labels: '{alertname="BerthScheduleFailing",schedule="failing"}'}
    - {value: 1, labels: '{alertname="BerthCopyTooOld",volume="stale"}'}
  alert_rule_test:
  - alertname: BerthVolumeNearlyFull
    eval_time: 29m
    exp_alerts:
    - exp_labels: {severity: warning, volume: nearly}
      exp_annotations: {summary: Volume nearly is 90% full.}
