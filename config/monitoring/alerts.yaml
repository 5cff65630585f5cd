# Prometheus alert rules. docs/operations.md says what to do about each.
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
  - alert: InforceNoLeader
    expr: >-
      (sum(inforce_leader) or vector(0)) < 1
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: "No inforce replica writes statuses, so they may be out of date."
  - alert: InforceExecutorDenied
    expr: >-
      max(inforce_executors{state="denied"}) > 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: "An Executor lacks a right that it needs."
  - alert: InforceGuardrailBroken
    expr: >-
      max by (guardrail) (inforce_guardrail_namespaces{result!="pass"}) > 0
      or max by (guardrail) (inforce_guardrail_compiled) == 0
    for: 1m
    labels: {severity: critical}
    annotations:
      summary: "Guardrail {{ $labels.guardrail }} fails, or cannot be evaluated."
  - alert: InforceMtlsWeakened
    expr: >-
      sum(increase(inforce_mtls_weakened_total[15m])) > 0
    for: 0m
    labels: {severity: warning}
    annotations:
      summary: "A namespace's mTLS mode has become weaker."
  - alert: InforceCacheFull
    expr: >-
      sum(increase(inforce_cache_evictions_total[15m])) > 0
    for: 30m
    labels: {severity: info}
    annotations:
      summary: "The decision cache is too small for the questions that it is asked."
