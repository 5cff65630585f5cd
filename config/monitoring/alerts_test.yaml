# promtool test rules config/monitoring/alerts_test.yaml
rule_files: [alerts.yaml]
tests:
- interval: 1m
  input_series:
  - {series: 'inforce_watch_state{instance="a", resource="namespaces", state="syncing"}', values: 0x5 1x10}
  alert_rule_test:
  - {alertname: InforceWatchStale, eval_time: 6m}
  - alertname: InforceWatchStale
    eval_time: 9m
    exp_alerts:
    - exp_labels: {severity: critical, instance: a, resource: namespaces}
      exp_annotations: {summary: "inforce cannot watch namespaces, so what depends on it is not current."}
- interval: 1m
  input_series:
  - {series: 'inforce_leader{instance="a"}', values: 1x5 stale}
  alert_rule_test:
  - {alertname: InforceNoLeader, eval_time: 5m}
  - alertname: InforceNoLeader
    eval_time: 9m
    exp_alerts:
    - exp_labels: {severity: critical}
      exp_annotations: {summary: "No inforce replica writes statuses, so they may be out of date."}
- interval: 1m
  input_series:
  - {series: 'inforce_executors{state="denied"}', values: 0x2 1x10}
  alert_rule_test:
  - {alertname: InforceExecutorDenied, eval_time: 6m}
  - alertname: InforceExecutorDenied
    eval_time: 9m
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations: {summary: "An Executor lacks a right that it needs."}
- interval: 1m
  input_series:
  - {series: 'inforce_guardrail_namespaces{guardrail="prod", result="fail"}', values: 0x5 2x5}
  alert_rule_test:
  - {alertname: InforceGuardrailBroken, eval_time: 5m}
  - alertname: InforceGuardrailBroken
    eval_time: 8m
    exp_alerts:
    - exp_labels: {severity: critical, guardrail: prod}
      exp_annotations: {summary: "Guardrail prod fails, or cannot be evaluated."}
- interval: 1m
  input_series:
  - {series: 'inforce_guardrail_compiled{guardrail="prod"}', values: 1x5 0x5}
  alert_rule_test:
  - {alertname: InforceGuardrailBroken, eval_time: 5m}
  - alertname: InforceGuardrailBroken
    eval_time: 8m
    exp_alerts:
    - exp_labels: {severity: critical, guardrail: prod}
      exp_annotations: {summary: "Guardrail prod fails, or cannot be evaluated."}
- interval: 1m
  input_series:
  - {series: 'inforce_mtls_weakened_total', values: 0x5 1x5}
  alert_rule_test:
  - {alertname: InforceMtlsWeakened, eval_time: 5m}
  - alertname: InforceMtlsWeakened
    eval_time: 7m
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations: {summary: "A namespace's mTLS mode has become weaker."}
- interval: 1m
  input_series:
  - {series: 'inforce_cache_evictions_total', values: 0+5x50}
  alert_rule_test:
  - {alertname: InforceCacheFull, eval_time: 20m}
  - alertname: InforceCacheFull
    eval_time: 40m
    exp_alerts:
    - exp_labels: {severity: info}
      exp_annotations: {summary: "The decision cache is too small for the questions that it is asked."}
