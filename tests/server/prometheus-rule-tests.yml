# For `promtool test rules`. The service `well` must raise nothing, and `sick` one of each.
rule_files: [../../monitoring/prometheus-rules.yml]
evaluation_interval: 30s
tests:
  - name: failures
    interval: 30s
    input_series:
      - {series: 'spanbook_runs_total{service_name="well"}', values: 0+10x80}
      - {series: 'spanbook_findings_total{service_name="well", spanbook_finding="abnormal_stop"}', values: 0+1x80}
      - {series: 'spanbook_findings_total{service_name="well", spanbook_finding="spinning"}', values: 0+0.5x80}
      - {series: 'spanbook_incomplete_runs_total{service_name="well"}', values: 0+1x80}
      - {series: 'gen_ai_client_inference_duration_seconds_count{service_name="well"}', values: 0+20x80}
      - {series: 'gen_ai_client_inference_duration_seconds_count{service_name="well", error_type="429"}', values: 0+1x80}
      - {series: 'gen_ai_execute_tool_duration_seconds_count{service_name="well"}', values: 0+20x80}
      - {series: 'gen_ai_execute_tool_duration_seconds_count{service_name="well", error_type="KeyError"}', values: 0+2x80}
      # Every run fails from the tenth minute.
      - {series: 'spanbook_runs_total{service_name="sick"}', values: 0+10x80}
      - {series: 'spanbook_findings_total{service_name="sick", spanbook_finding="abnormal_stop"}', values: 0x20 10+10x59}
      - {series: 'spanbook_findings_total{service_name="sick", spanbook_finding="spinning"}', values: 0+2x80}
      - {series: 'spanbook_incomplete_runs_total{service_name="sick"}', values: 0+3x80}
      - {series: 'gen_ai_client_inference_duration_seconds_count{service_name="sick", server_address="a.example"}', values: 0+10x80}
      - {series: 'gen_ai_client_inference_duration_seconds_count{service_name="sick", server_address="a.example", error_type="429"}', values: 0+10x80}
      - {series: 'gen_ai_execute_tool_duration_seconds_count{service_name="sick", gen_ai_tool_name="find", error_type="KeyError"}', values: 0+5x80}
      - {series: 'spanbook_runs_total{service_name="silent"}', values: 0+10x60 600x20}
      # Too few runs to tell.
      - {series: 'spanbook_runs_total{service_name="small"}', values: 0+1x60 60x20}
      - {series: 'spanbook_findings_total{service_name="small", spanbook_finding="abnormal_stop"}', values: 0+1x60 60x20}
    alert_rule_test:
      - {eval_time: 10m, alertname: AgentRunsFailing, exp_alerts: []}
      - eval_time: 11m30s
        alertname: AgentRunsFailing
        exp_alerts:
          - exp_labels: {severity: critical, service_name: sick}
            exp_annotations: {summary: 100% of the runs of sick stopped abnormally in the last minute.}
      - eval_time: 36m
        alertname: AgentRunsStopped
        exp_alerts:
          - exp_labels: {severity: warning, service_name: silent}
            exp_annotations: {summary: "No run of silent has ended for 5 minutes, though it was busy before."}
      - eval_time: 30m
        alertname: ModelCallsFailing
        exp_alerts:
          - exp_labels: {severity: warning, service_name: sick, server_address: a.example, error_type: "429"}
            exp_annotations: {summary: 50% of the model calls of sick to a.example fail with 429.}
      - eval_time: 30m
        alertname: ToolFailing
        exp_alerts:
          - exp_labels: {severity: warning, service_name: sick, gen_ai_tool_name: find}
            exp_annotations: {summary: 100% of the calls of sick to the tool find fail.}
      - eval_time: 30m
        alertname: AgentsSpinning
        exp_alerts:
          - exp_labels: {severity: warning, service_name: sick}
            exp_annotations: {summary: 20% of the runs of sick repeat a call without progress.}
      - eval_time: 30m
        alertname: TelemetryIncomplete
        exp_alerts:
          - exp_labels: {severity: info, service_name: sick}
            exp_annotations: {summary: 30% of the runs of sick lack telemetry; see `spanbook doctor`.}

  - name: spend
    interval: 5m
    input_series:
      - {series: 'spanbook_cost_usd_total{service_name="well"}', values: 0+2x320}
      - {series: 'spanbook_cost_usd_total{service_name="sick"}', values: 0+1x288 292+4x31}
    alert_rule_test:
      - eval_time: 26h
        alertname: SpendRising
        exp_alerts:
          - exp_labels: {severity: warning, service_name: sick}
            exp_annotations: {summary: "sick spent $48.00 in the last hour, over three times as much as a day ago."}

  - name: the collector
    interval: 1m
    input_series:
      - {series: 'up{job="spanbook", instance="well"}', values: 1x10}
      - {series: 'spanbook_collector_lag_seconds{instance="well"}', values: 2x10}
      - {series: 'spanbook_journal_drops_total{instance="well"}', values: 3x10}
      - {series: 'up{job="spanbook", instance="sick"}', values: 0x10}
      - {series: 'spanbook_collector_lag_seconds{instance="sick"}', values: 90x10}
      - {series: 'spanbook_journal_drops_total{instance="sick"}', values: 0x5 3x5}
    alert_rule_test:
      - eval_time: 10m
        alertname: SpanbookDown
        exp_alerts:
          - exp_labels: {severity: critical, job: spanbook, instance: sick}
            exp_annotations: {summary: "Spanbook at sick does not answer, so its own alerts may be silent too."}
      - eval_time: 10m
        alertname: SpanbookBehind
        exp_alerts:
          - exp_labels: {severity: warning, instance: sick}
            exp_annotations: {summary: Spanbook at sick is 1m 30s behind what it has received.}
      - eval_time: 10m
        alertname: SpanbookLosingRecords
        exp_alerts:
          - exp_labels: {severity: warning, instance: sick}
            exp_annotations: {summary: "Spanbook at sick could not write, read or ingest some records."}
