# A new pod in production takes no connection but those that a NetworkPolicy allows.
# With action Deny, a namespace must have its policy before it can be labelled.
apiVersion: inforce.dev/v1alpha1
kind: Guardrail
metadata: {name: production-denies-by-default}
spec:
  namespaceSelector:
    matchLabels: {env: prod}
  action: Warn
  assertions:
  - name: ingress
    expression: effective.ingress.isolation == 'DeniedByDefault'
    message: production needs a NetworkPolicy that selects every pod
