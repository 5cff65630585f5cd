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
- name: a second denied Executor is not hidden by the first
  interval: 1m
  input_series:
  - {series: 'inforce_executors{state="denied"}', values: 1x9 2x10}
  - {series: 'inforce_namespace_denied_executors{namespace="shop"}', values: 1x20}
  - {series: 'inforce_namespace_denied_executors{namespace="blog"}', values: _x10 1x10}
  alert_rule_test:
  - alertname: InforceExecutorDenied
    eval_time: 16m
    exp_alerts:
    - exp_labels: {severity: warning, namespace: shop}
      exp_annotations: {summary: "An Executor in shop lacks a right that it needs."}
    - exp_labels: {severity: warning, namespace: blog}
      exp_annotations: {summary: "An Executor in blog lacks a right that it needs."}
- name: a guardrail's severity follows its action
  interval: 1m
  input_series:
  - {series: 'inforce_guardrail_namespaces{guardrail="prod", result="fail"}', values: 0x5 2x5}
  - {series: 'inforce_guardrail_namespaces{guardrail="hint", result="error"}', values: 0x5 1x5}
  - {series: 'inforce_guardrail_namespaces{guardrail="fine", result="pass"}', values: 1x10}
  - {series: 'inforce_guardrail_compiled{guardrail="trial"}', values: 1x5 0x5}
  - {series: 'inforce_guardrail_action{guardrail="prod", action="Deny"}', values: 1x10}
  - {series: 'inforce_guardrail_action{guardrail="hint", action="Warn"}', values: 1x10}
  - {series: 'inforce_guardrail_action{guardrail="fine", action="Deny"}', values: 1x10}
  - {series: 'inforce_guardrail_action{guardrail="trial", action="Audit"}', values: 1x10}
  alert_rule_test:
  - {alertname: InforceGuardrailBroken, eval_time: 5m}
  - alertname: InforceGuardrailBroken
    eval_time: 8m
    exp_alerts:
    - exp_labels: {severity: critical, guardrail: prod, action: Deny}
      exp_annotations: {summary: "Guardrail prod fails, or cannot be evaluated."}
    - exp_labels: {severity: warning, guardrail: hint, action: Warn}
      exp_annotations: {summary: "Guardrail hint fails, or cannot be evaluated."}
    - exp_labels: {severity: info, guardrail: trial, action: Audit}
      exp_annotations: {summary: "Guardrail trial fails, or cannot be evaluated."}
- name: a weakening that no gauge shows still fires
  interval: 1m
  input_series:
  - {series: 'inforce_mtls_weakened_total', values: 0x5 1x5}
  alert_rule_test:
  - {alertname: InforceMtlsWeakened, eval_time: 5m}
  - alertname: InforceMtlsWeakened
    eval_time: 7m
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations: {summary: "mTLS has become weaker in a namespace."}
- name: only the namespace that became weaker is named, and for a quarter of an hour
  interval: 1m
  input_series:
  - {series: 'inforce_mtls_weakened_total', values: 0x5 1x30}
  - {series: 'inforce_namespace_mtls_mode{namespace="shop", mode="STRICT"}', values: 1x5 stale}
  - {series: 'inforce_namespace_mtls_mode{namespace="shop", mode="None"}', values: _x6 1x30}
  - {series: 'inforce_namespace_mtls_mode{namespace="blog", mode="PERMISSIVE"}', values: 1x5 stale}
  - {series: 'inforce_namespace_mtls_mode{namespace="blog", mode="STRICT"}', values: _x6 1x30}
  - {series: 'inforce_namespace_mtls_mode{namespace="wiki", mode="STRICT"}', values: 1x5 stale}
  - {series: 'inforce_namespace_mtls_mode{namespace="wiki", mode="Unknown"}', values: _x6 1x30}
  alert_rule_test:
  - alertname: InforceMtlsWeakened
    eval_time: 7m
    exp_alerts:
    - exp_labels: {severity: warning, namespace: shop}
      exp_annotations: {summary: "mTLS has become weaker in shop."}
  - {alertname: InforceMtlsWeakened, eval_time: 22m}
- name: the first call that fails open fires, and so does a later one
  interval: 1m
  input_series:
  - {series: 'apiserver_admission_webhook_fail_open_count{instance="a", name="validate.inforce.dev"}', values: _x15 1x19 2x5}
  - {series: 'up{instance="a"}', values: 1x40}
  - {series: 'apiserver_admission_webhook_fail_open_count{instance="a", name="other"}', values: 0+1x30}
  - {series: 'apiserver_admission_webhook_rejection_count{instance="a", name="validate.inforce.dev", error_type="no_error"}', values: 0+1x30}
  alert_rule_test:
  - {alertname: InforceWebhookUnreachable, eval_time: 14m}
  - alertname: InforceWebhookUnreachable
    eval_time: 16m
    exp_alerts: &unreachable
    - exp_labels: {severity: critical}
      exp_annotations: {summary: "The API server got no answer from the webhook, so writes were left to its failurePolicy."}
  - {alertname: InforceWebhookUnreachable, eval_time: 30m}
  - {alertname: InforceWebhookUnreachable, eval_time: 37m, exp_alerts: *unreachable}
- name: an old count that Prometheus sees for the first time does not
  interval: 1m
  input_series:
  - {series: 'apiserver_admission_webhook_fail_open_count{instance="a", name="validate.inforce.dev"}', values: 7x5}
  - {series: 'up{instance="a"}', values: 1x5}
  alert_rule_test:
  - {alertname: InforceWebhookUnreachable, eval_time: 3m}
- name: the first call that fails closed fires
  interval: 1m
  input_series:
  - {series: 'apiserver_admission_webhook_rejection_count{instance="a", name="validate.inforce.dev", error_type="calling_webhook_error"}', values: _x15 1x10}
  - {series: 'up{instance="a"}', values: 1x30}
  alert_rule_test:
  - {alertname: InforceWebhookUnreachable, eval_time: 20m, exp_alerts: *unreachable}
- name: one error is not a failing webhook, but a run of them is
  interval: 1m
  input_series:
  - {series: 'inforce_webhook_decisions_total{decision="error"}', values: 0 1x15 2+1x10}
  - {series: 'inforce_webhook_decisions_total{decision="denied"}', values: 0+1x30}
  alert_rule_test:
  - {alertname: InforceWebhookFailing, eval_time: 8m}
  - alertname: InforceWebhookFailing
    eval_time: 25m
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations: {summary: "The webhook keeps failing to judge writes."}
- interval: 1m
  input_series:
  - {series: 'inforce_hub_watch_live{instance="a"}', values: 1x2 0x10}
  alert_rule_test:
  - {alertname: InforceHubUnreachable, eval_time: 6m}
  - alertname: InforceHubUnreachable
    eval_time: 9m
    exp_alerts:
    - exp_labels: {severity: warning, instance: a}
      exp_annotations: {summary: "inforce cannot watch ManifestWorks on the hub, so their Executors are not current."}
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
