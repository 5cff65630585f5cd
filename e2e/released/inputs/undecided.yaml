# An Executor and a Guardrail that have no verdict.
apiVersion: inforce.dev/v1alpha1
kind: Executor
metadata: {name: widgets, namespace: default}
spec:
  serviceAccountName: ci
  needs: [{kind: example.com/v1/Widget, verbs: [list]}]
---
apiVersion: inforce.dev/v1alpha1
kind: Guardrail
metadata: {name: owned}
spec:
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: default}}
  assertions: [{name: owner, expression: "namespaceObject.metadata.labels.owner != ''"}]
