# Generated from config/chart by make generate.
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: "inforce"
  namespace: "inforce-system"
  labels:
    app.kubernetes.io/name: inforce
    app.kubernetes.io/instance: "inforce"
spec:
  groups:
  - name: inforce
    rules:
    - alert: InforceWatchStale
      annotations:
        summary: inforce cannot watch {{ $labels.resource }}, so what depends on it
          is not current.
      expr: max by (instance, resource) (inforce_watch_state{state=~"syncing|forbidden|failed"})
        == 1
      for: 2m
      labels:
        severity: critical
    - alert: InforceHubUnreachable
      annotations:
        summary: inforce cannot watch ManifestWorks on the hub, so their Executors are
          not current.
      expr: min by (instance) (inforce_hub_watch_live) == 0
      for: 5m
      labels:
        severity: warning
    - alert: InforceNoLeader
      annotations:
        summary: No inforce replica writes statuses, so they may be out of date.
      expr: (sum(inforce_leader) or vector(0)) < 1
      for: 2m
      labels:
        severity: critical
    - alert: InforceWebhookFailing
      annotations:
        summary: The webhook keeps failing to judge writes.
      expr: sum(increase(inforce_webhook_decisions_total{decision=~"error|overloaded"}[5m]))
        > 0
      for: 6m
      labels:
        severity: warning
    - alert: InforceWebhookUnreachable
      annotations:
        summary: The API server got no answer from the webhook, so writes were left
          to its failurePolicy.
      expr: |-
        count(
          increase(apiserver_admission_webhook_fail_open_count{name="validate.inforce.dev"}[10m]) > 0
          or increase(apiserver_admission_webhook_rejection_count{name="validate.inforce.dev", error_type="calling_webhook_error"}[10m]) > 0
          or (
            apiserver_admission_webhook_fail_open_count{name="validate.inforce.dev"}
              unless apiserver_admission_webhook_fail_open_count offset 10m
            or apiserver_admission_webhook_rejection_count{name="validate.inforce.dev", error_type="calling_webhook_error"}
              unless apiserver_admission_webhook_rejection_count offset 10m
          ) and on (instance) up offset 10m == 1)
      labels:
        severity: critical
    - alert: InforceExecutorDenied
      annotations:
        summary: An Executor{{ with $labels.namespace }} in {{ . }}{{ end }} lacks a
          right that it needs.
      expr: max by (namespace) (inforce_namespace_denied_executors) > 0 or (max(inforce_executors{state="denied"})
        > 0 unless on () inforce_namespace_denied_executors)
      for: 5m
      labels:
        severity: warning
    - alert: InforceGuardrailBroken
      annotations:
        summary: Guardrail {{ $labels.guardrail }} fails, or cannot be evaluated.
      expr: (max by (guardrail) (inforce_guardrail_namespaces{result!="pass"}) > 0 or
        max by (guardrail) (inforce_guardrail_compiled) == 0) * on (guardrail) group_right
        max by (guardrail, action) (inforce_guardrail_action)
      for: 1m
      labels:
        severity: '{{ if eq $labels.action "Deny" }}critical{{ else if eq $labels.action
          "Warn" }}warning{{ else }}info{{ end }}'
    - expr: |-
        max by (namespace) (
          3 * inforce_namespace_mtls_mode{mode="STRICT"} or 2 * inforce_namespace_mtls_mode{mode="PERMISSIVE"}
          or 1 * inforce_namespace_mtls_mode{mode="DISABLE"} or 0 * inforce_namespace_mtls_mode{mode="None"})
      record: namespace:inforce_mtls_strength
    - expr: namespace:inforce_mtls_strength < max_over_time(namespace:inforce_mtls_strength[15m])
      record: namespace:inforce_mtls_weakened
    - alert: InforceMtlsWeakened
      annotations:
        summary: mTLS has become weaker in {{ or $labels.namespace "a namespace" }}.
      expr: namespace:inforce_mtls_weakened or (sum(increase(inforce_mtls_weakened_total[15m]))
        > 0 unless on () max_over_time(namespace:inforce_mtls_weakened[15m]))
      labels:
        severity: warning
    - alert: InforceCacheFull
      annotations:
        summary: The decision cache is too small for the questions that it is asked.
      expr: sum(increase(inforce_cache_evictions_total[15m])) > 0
      for: 30m
      labels:
        severity: info

