# Alerting rules for what `spanbook serve` gives at /metrics. The limits are a start: set your own.
groups:
  - name: spanbook-agents
    rules:
      - alert: AgentRunsFailing
        expr: |
          sum by (service_name) (increase(spanbook_findings_total{spanbook_finding="abnormal_stop"}[1m]))
            / (sum by (service_name) (increase(spanbook_runs_total[1m])) >= 5) > 0.9
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the runs of {{ $labels.service_name }} stopped abnormally in the last minute."
      - alert: AgentRunsStopped
        expr: |
          sum by (service_name) (increase(spanbook_runs_total[5m])) == 0
            and sum by (service_name) (increase(spanbook_runs_total[15m] offset 5m)) >= 100
        labels: {severity: warning}
        annotations:
          summary: "No run of {{ $labels.service_name }} has ended for 5 minutes, though it was busy before."
      - alert: ModelCallsFailing
        expr: |
          sum by (service_name, server_address, error_type) (increase(gen_ai_client_inference_duration_seconds_count{error_type!=""}[5m]))
            / on (service_name, server_address) group_left ()
          (sum by (service_name, server_address) (increase(gen_ai_client_inference_duration_seconds_count[5m])) >= 20) > 0.1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the model calls of {{ $labels.service_name }} to {{ $labels.server_address }} fail with {{ $labels.error_type }}."
      - alert: ToolFailing
        expr: |
          sum by (service_name, gen_ai_tool_name) (increase(gen_ai_execute_tool_duration_seconds_count{error_type!=""}[10m]))
            / (sum by (service_name, gen_ai_tool_name) (increase(gen_ai_execute_tool_duration_seconds_count[10m])) >= 20) > 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the calls of {{ $labels.service_name }} to the tool {{ $labels.gen_ai_tool_name }} fail."
      - alert: AgentsSpinning
        expr: |
          sum by (service_name) (increase(spanbook_findings_total{spanbook_finding="spinning"}[15m]))
            / (sum by (service_name) (increase(spanbook_runs_total[15m])) >= 20) > 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the runs of {{ $labels.service_name }} repeat a call without progress."
      - alert: SpendRising
        expr: |
          (sum by (service_name) (increase(spanbook_cost_usd_total[1h])) >= 10)
            > 3 * sum by (service_name) (increase(spanbook_cost_usd_total[1h] offset 1d))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.service_name }} spent ${{ $value | printf "%.2f" }} in the last hour, over three times as much as a day ago.'
      - alert: TelemetryIncomplete
        expr: |
          sum by (service_name) (increase(spanbook_incomplete_runs_total[15m]))
            / (sum by (service_name) (increase(spanbook_runs_total[15m])) >= 20) > 0.2
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the runs of {{ $labels.service_name }} lack telemetry; see `spanbook doctor`."

  - name: spanbook-collector
    rules:
      - alert: SpanbookDown
        expr: up{job="spanbook"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Spanbook at {{ $labels.instance }} does not answer, so its own alerts may be silent too."
      - alert: SpanbookBehind
        expr: spanbook_collector_lag_seconds > 60 or spanbook_analysis_lag_seconds > 120
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Spanbook at {{ $labels.instance }} is {{ $value | humanizeDuration }} behind what it has received."
      - alert: SpanbookLosingRecords
        expr: |
          sum by (instance) (increase(spanbook_journal_drops_total[15m])) > 0
            or sum by (instance) (increase(spanbook_collector_fold_failures_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Spanbook at {{ $labels.instance }} could not write, read or ingest some records."
