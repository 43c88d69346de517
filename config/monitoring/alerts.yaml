groups:
  - name: dermaflow
    rules:
      - alert: DermaflowDown
        expr: up{job="dermaflow"} == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "dermaflow on {{ $labels.instance }} does not answer"

      - alert: DermaflowDeviceLost
        expr: >
          rate(dermaflow_node_messages_total[20s]) == 0
          and on (instance, node) dermaflow_node_info{role="device"}
        for: 10s
        labels: {severity: critical}
        annotations:
          summary: "Nothing is coming from {{ $labels.node }}: check its cable and power"

      - alert: DermaflowNodeDown
        expr: dermaflow_node_up == 0 or dermaflow_node_troubled == 1
        for: 15s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.node }} is down, or cut off from its host"

      - alert: DermaflowMessagesLost
        expr: increase(dermaflow_link_dropped_total{delivery!="latest"}[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.input }} has lost messages of {{ $labels.output }}"

      - alert: DermaflowFallingBehind
        expr: >
          rate(dermaflow_link_dropped_total{delivery="latest"}[1m])
          / rate(dermaflow_link_sent_total[1m]) > 0.5
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.input }} skips most frames: lower the frame rate or size"

      - alert: DermaflowSlow
        expr: histogram_quantile(0.95, rate(dermaflow_result_latency_seconds_bucket[1m])) > 0.25
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The findings of {{ $labels.node }} lag the lens by over 250 ms"

      - alert: DermaflowRestarts
        expr: increase(dermaflow_node_restarts_total[10m]) > 2
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} keeps being restarted: see the log"

      - alert: DermaflowDiskLow
        expr: dermaflow_disk_free_bytes < 5e9
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Under 5 GB is left where {{ $labels.node }} writes"

      # A dermatoscope on its stand gives only rejected frames, so this needs some that are scored.
      - alert: DermaflowFramesRejected
        expr: >
          sum without (status) (rate(dermaflow_findings_total{status="rejected"}[5m]))
          / sum without (status) (rate(dermaflow_findings_total[5m])) > 0.8 < 0.99
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Most frames at {{ $labels.node }} are unfit: clean the lens, check the focus"
