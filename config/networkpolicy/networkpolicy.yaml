# Generated from config/chart by make generate.
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: "inforce"
  namespace: "inforce-system"
  labels:
    app.kubernetes.io/name: inforce
    app.kubernetes.io/instance: "inforce"
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: inforce, app.kubernetes.io/instance: "inforce"}
  policyTypes: [Ingress]
  ingress:
  - ports: [{port: metrics}]
    from:
    - namespaceSelector: {"matchLabels":{"kubernetes.io/metadata.name":"monitoring"}}
  # The API server calls the webhook from an address that no selector can name.
  - ports: [{port: api}]
