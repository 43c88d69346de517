# For `promtool test rules`: each alert fires on its fault, and not on the healthy series beside it.
rule_files: [../../config/monitoring/alerts.yaml]
evaluation_interval: 5s
tests:
  - interval: 5s
    input_series:
      - {series: 'up{job="dermaflow"}', values: "0x300"}
      - {series: 'dermaflow_node_info{node="camera",role="device"}', values: "1x300"}
      - {series: 'dermaflow_node_info{node="probe",role="device"}', values: "1x300"}
      - {series: 'dermaflow_node_messages_total{node="camera"}', values: "9x300"}
      - {series: 'dermaflow_node_messages_total{node="probe"}', values: "0+50x300"}
      - {series: 'dermaflow_node_messages_total{node="keeper"}', values: "0x300"}
      - {series: 'dermaflow_node_up{node="save"}', values: "1x300"}
      - {series: 'dermaflow_node_troubled{node="detector"}', values: "1x300"}
      - {series: 'dermaflow_link_dropped_total{delivery="buffered",input="a"}', values: "0+1x300"}
      - {series: 'dermaflow_link_dropped_total{delivery="latest",input="b"}', values: "0+9x300"}
      - {series: 'dermaflow_link_sent_total{delivery="latest",input="b"}', values: "0+10x300"}
      - {series: 'dermaflow_link_dropped_total{delivery="latest",input="c"}', values: "0+1x300"}
      - {series: 'dermaflow_link_sent_total{delivery="latest",input="c"}', values: "0+10x300"}
      - {series: 'dermaflow_result_latency_seconds_bucket{node="a",le="0.25"}', values: "0+1x300"}
      - {series: 'dermaflow_result_latency_seconds_bucket{node="a",le="0.5"}', values: "0+9x300"}
      - {series: 'dermaflow_result_latency_seconds_bucket{node="a",le="+Inf"}', values: "0+9x300"}
      - {series: 'dermaflow_node_restarts_total{node="a"}', values: "0+1x300"}
      - {series: 'dermaflow_node_restarts_total{node="b"}', values: "1x300"}
      - {series: 'dermaflow_disk_free_bytes{node="a"}', values: "1000000000x300"}
      - {series: 'dermaflow_disk_free_bytes{node="b"}', values: "9000000000x300"}
      - {series: 'dermaflow_findings_total{node="a",status="rejected"}', values: "0+9x300"}
      - {series: 'dermaflow_findings_total{node="a",status="ok"}', values: "0+1x300"}
      - {series: 'dermaflow_findings_total{node="idle",status="rejected"}', values: "0+9x300"}
    promql_expr_test:
      - expr: count by (alertname, node, input) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="DermaflowDown"}', value: 1}
          - {labels: '{alertname="DermaflowDeviceLost",node="camera"}', value: 1}
          - {labels: '{alertname="DermaflowNodeDown",node="detector"}', value: 1}
          - {labels: '{alertname="DermaflowMessagesLost",input="a"}', value: 1}
          - {labels: '{alertname="DermaflowFallingBehind",input="b"}', value: 1}
          - {labels: '{alertname="DermaflowSlow",node="a"}', value: 1}
          - {labels: '{alertname="DermaflowRestarts",node="a"}', value: 1}
          - {labels: '{alertname="DermaflowDiskLow",node="a"}', value: 1}
          - {labels: '{alertname="DermaflowFramesRejected",node="a"}', value: 1}
