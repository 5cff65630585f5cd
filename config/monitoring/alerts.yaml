# Prometheus alert rules. docs/operations.md says what to do about each.
#
# With --no-namespace-metrics an alert cannot name a namespace, and fires once for the whole cluster.
groups:
- name: inforce
  rules:
  - alert: InforceWatchStale
    expr: >-
      max by (instance, resource) (inforce_watch_state{state=~"syncing|forbidden|failed"}) == 1
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: "inforce cannot watch {{ $labels.resource }}, so what depends on it is not current."
  - alert: InforceHubUnreachable
    expr: >-
      min by (instance) (inforce_hub_watch_live) == 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: "inforce cannot watch ManifestWorks on the hub, so their Executors are not current."
  - alert: InforceNoLeader
    expr: >-
      (sum(inforce_leader) or vector(0)) < 1
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: "No inforce replica writes statuses, so they may be out of date."

  - alert: InforceWebhookFailing
    expr: >-
      sum(increase(inforce_webhook_decisions_total{decision=~"error|overloaded"}[5m])) > 0
    for: 6m
    labels: {severity: warning}
    annotations:
      summary: "The webhook keeps failing to judge writes."
  # Only the API server knows of a call that never arrived. Its series begin at 1, where increase() sees nothing.
  - alert: InforceWebhookUnreachable
    expr: >-
      count(
        increase(apiserver_admission_webhook_fail_open_count{name="validate.inforce.dev"}[10m]) > 0
        or increase(apiserver_admission_webhook_rejection_count{name="validate.inforce.dev", error_type="calling_webhook_error"}[10m]) > 0
        or (
          apiserver_admission_webhook_fail_open_count{name="validate.inforce.dev"}
            unless apiserver_admission_webhook_fail_open_count offset 10m
          or apiserver_admission_webhook_rejection_count{name="validate.inforce.dev", error_type="calling_webhook_error"}
            unless apiserver_admission_webhook_rejection_count offset 10m
        ) and on (instance) up offset 10m == 1)
    labels: {severity: critical}
    annotations:
      summary: "The API server got no answer from the webhook, so writes were left to its failurePolicy."

  - alert: InforceExecutorDenied
    expr: >-
      max by (namespace) (inforce_namespace_denied_executors) > 0
      or (max(inforce_executors{state="denied"}) > 0 unless on () inforce_namespace_denied_executors)
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: "An Executor{{ with $labels.namespace }} in {{ . }}{{ end }} lacks a right that it needs."
  - alert: InforceGuardrailBroken
    expr: >-
      (max by (guardrail) (inforce_guardrail_namespaces{result!="pass"}) > 0 or max by (guardrail) (inforce_guardrail_compiled) == 0)
      * on (guardrail) group_right max by (guardrail, action) (inforce_guardrail_action)
    for: 1m
    labels:
      severity: '{{ if eq $labels.action "Deny" }}critical{{ else if eq $labels.action "Warn" }}warning{{ else }}info{{ end }}'
    annotations:
      summary: "Guardrail {{ $labels.guardrail }} fails, or cannot be evaluated."

  - record: namespace:inforce_mtls_strength
    expr: >-
      max by (namespace) (
        3 * inforce_namespace_mtls_mode{mode="STRICT"} or 2 * inforce_namespace_mtls_mode{mode="PERMISSIVE"}
        or 1 * inforce_namespace_mtls_mode{mode="DISABLE"} or 0 * inforce_namespace_mtls_mode{mode="None"})
  - record: namespace:inforce_mtls_weakened
    expr: >-
      namespace:inforce_mtls_strength < max_over_time(namespace:inforce_mtls_strength[15m])
  # The counter also sees workloads that lose mTLS, and a change that was undone between two scrapes.
  - alert: InforceMtlsWeakened
    expr: >-
      namespace:inforce_mtls_weakened
      or (sum(increase(inforce_mtls_weakened_total[15m])) > 0 unless on () max_over_time(namespace:inforce_mtls_weakened[15m]))
    labels: {severity: warning}
    annotations:
      summary: "mTLS has become weaker in {{ or $labels.namespace \"a namespace\" }}."

  - alert: InforceCacheFull
    expr: >-
      sum(increase(inforce_cache_evictions_total[15m])) > 0
    for: 30m
    labels: {severity: info}
    annotations:
      summary: "The decision cache is too small for the questions that it is asked."
