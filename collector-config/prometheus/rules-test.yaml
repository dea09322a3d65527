# promtool test rules collector-config/prometheus/rules-test.yaml
rule_files:
  - rules.yaml
evaluation_interval: 1m

tests:
  - name: a busy slot that is often cut alerts, with its unknown endings
    interval: 1m
    input_series:
      - series: generation_calls_total{service_name="agent", slot="coder", reason="stop"}
        values: 0+7x30
      - series: generation_calls_total{service_name="agent", slot="coder", reason="length"}
        values: 0+2x30
      - series: generation_calls_total{service_name="agent", slot="coder", reason="unknown"}
        values: 0+1x30
      - series: generation_calls_total{service_name="agent", slot="coder", reason="not_judged"}
        values: 0+3x30
      - series: generation_truncated_calls_total{service_name="agent", slot="coder", reason="length"}
        values: 0+2x30
    alert_rule_test:
      - eval_time: 4m
        alertname: GenerationTruncationRateHigh
      - eval_time: 25m
        alertname: GenerationTruncationRateHigh
        exp_alerts:
          - exp_labels: {severity: warning, service_name: agent, slot: coder}
            exp_annotations:
              summary: "20% of calls in agent, slot coder, were truncated. Unknown endings: 40."
              description: Run `finish-reason check` on the audit file for the cause and the next move.

  - name: a low rate does not alert, nor does a slot with few calls
    interval: 1m
    input_series:
      - series: generation_calls_total{service_name="agent", slot="coder", reason="stop"}
        values: 0+99x30
      - series: generation_calls_total{service_name="agent", slot="coder", reason="length"}
        values: 0+1x30
      - series: generation_truncated_calls_total{service_name="agent", slot="coder", reason="length"}
        values: 0+1x30
      - series: generation_calls_total{service_name="agent", slot="titles", reason="length"}
        values: 0+1x30
      - series: generation_truncated_calls_total{service_name="agent", slot="titles", reason="length"}
        values: 0+1x30
    alert_rule_test:
      - eval_time: 25m
        alertname: GenerationTruncationRateHigh

  - name: one violation alerts though its series starts at 1, and the alert ends
    interval: 1m
    input_series:
      - series: generation_violating_calls_total{service_name="agent", slot="coder", violation="cap_without_length"}
        values: _x5 1+0x24 2+0x20
    alert_rule_test:
      - eval_time: 3m
        alertname: GenerationContractViolated
      - eval_time: 6m
        alertname: GenerationContractViolated
        exp_alerts: &violated
          - exp_labels: {severity: warning, service_name: agent, slot: coder, violation: cap_without_length}
            exp_annotations:
              summary: cap_without_length in agent, slot coder.
              description: Search the back end for generation.contract=violated, or run `finish-reason check` on the audit file.
      - eval_time: 20m
        alertname: GenerationContractViolated
      - eval_time: 32m
        alertname: GenerationContractViolated
        exp_alerts: *violated

  - name: an old violation does not alert again after a gap in the scrapes
    interval: 1m
    input_series:
      - series: generation_violating_calls_total{service_name="agent", slot="coder", violation="cap_without_length"}
        values: 1+0x15 _x20 1+0x10
    alert_rule_test:
      - eval_time: 38m
        alertname: GenerationContractViolated

  - name: calls that both the service and the Collector count are counted once
    interval: 1m
    input_series:
      - series: generation_calls_total{service_name="agent", slot="coder", reason="stop", judged_by="processor", counted_by="service", instance="a"}
        values: 0+6x30
      - series: generation_calls_total{service_name="agent", slot="coder", reason="stop", judged_by="processor", counted_by="service", instance="b"}
        values: 0+4x30
      - series: generation_calls_total{service_name="agent", slot="coder", reason="stop", judged_by="processor"}
        values: 0+7x30
      - series: generation_calls_total{service_name="agent", slot="coder", reason="stop", judged_by="collector"}
        values: 0+1x30
    promql_expr_test:
      - expr: slot:generation_calls:increase10m
        eval_time: 25m
        exp_samples:
          - labels: slot:generation_calls:increase10m{service_name="agent", slot="coder", reason="stop"}
            value: 110
