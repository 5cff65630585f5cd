# Production takes connections only from itself, the ingress controller and monitoring, and a new pod takes none until a
# policy allows them. A namespace must have its policies before it can be labelled.
apiVersion: inforce.dev/v1alpha1
kind: Guardrail
metadata: {name: production-network}
spec:
  namespaceSelector:
    matchLabels: {env: prod}
  action: Deny
  alsoGuards: [Delete, Unlabel]
  assertions:
  - name: denies-by-default
    expression: effective.ingress.isolation == 'DeniedByDefault'
    message: production needs a NetworkPolicy that selects every pod
  - name: callers
    expression: >-
      whoCanReach().all(c, c.namespace in [namespaceObject.metadata.name, 'ingress-nginx', 'istio-system', 'monitoring'])
    message: may not connect to production
