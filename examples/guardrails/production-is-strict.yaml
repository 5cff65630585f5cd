# Production demands mutual TLS, and no workload or port there turns it off.
apiVersion: inforce.dev/v1alpha1
kind: Guardrail
metadata: {name: production-is-strict}
spec:
  namespaceSelector:
    matchLabels: {env: prod}
  action: Deny
  alsoGuards: [Delete, Unlabel]
  assertions:
  - name: strict
    expression: effective.mtls.mode == 'STRICT'
    message: production needs strict mTLS
  - name: never-disabled
    expression: effective.mtls.workloads.all(w, w.mode != 'DISABLE' && w.ports.all(p, p.mode != 'DISABLE'))
    message: no production workload may disable mTLS
