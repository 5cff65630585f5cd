# Executors and a Guardrail that between them use every field.
apiVersion: inforce.dev/v1alpha1
kind: Executor
metadata: {name: deploy, namespace: shop}
spec:
  serviceAccountName: deployer
  manifests: [{apiVersion: apps/v1, kind: Deployment, metadata: {name: legacy}}]
---
apiVersion: inforce.dev/v1alpha1
kind: Executor
metadata: {name: everything, namespace: shop}
spec:
  serviceAccountName: deployer
  prune: true
  requireNamespaces: true
  orphans: [{group: apps, resource: deployments, namespace: shop, name: kept}]
  manifests:
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: kept, namespace: shop, labels: {a: b}}, spec: {replicas: 2}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: pruned, namespace: shop}}
  needs:
  - {group: apps, resource: deployments, subresource: scale, namespace: shop, name: kept, verbs: [update]}
  - {kind: v1/Secret, namespace: shop, verbs: [list]}
  - {path: /metrics, verbs: [get, post]}
---
apiVersion: inforce.dev/v1alpha1
kind: Guardrail
metadata: {name: production}
spec:
  namespaceSelector:
    matchLabels: {env: prod}
    matchExpressions: [{key: tier, operator: NotIn, values: [test]}]
  action: Warn
  subject: {user: jane, groups: [developers]}
  variables:
  - name: deployments
    expression: authorizer.group('apps').resource('deployments').namespace(namespaceObject.metadata.name)
  assertions:
  - name: hands-off
    expression: "!variables.deployments.check('update').allowed()"
    message: developers must not deploy
  - name: strict
    expression: effective.mtls.mode == 'STRICT'
