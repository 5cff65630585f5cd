# Production's Secrets are for its own service accounts, and for those named here. That counts every way to them: a pod
# that mounts them, a token of an account that reads them, a role that one may bind.
# `inforce who-can get secrets -n NAMESPACE --indirect` shows whom you have today.
apiVersion: inforce.dev/v1alpha1
kind: Guardrail
metadata: {name: production-secrets}
spec:
  namespaceSelector:
    matchLabels: {env: prod}
  action: Deny
  alsoGuards: [Unlabel]
  variables:
  - name: trusted
    expression: >-
      ['Group sre', 'Group kubeadm:cluster-admins', 'ServiceAccount inforce-system/inforce-certificate']
  assertions:
  - name: readers
    expression: >-
      whoCan('get', 'secrets').all(s, s.id in variables.trusted || s.namespace == namespaceObject.metadata.name)
    message: may not read production's Secrets
