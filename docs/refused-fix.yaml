# Mends two of the mistakes in refused.yaml.
apiVersion: apps/v1
kind: Deployment
metadata: {name: cart, namespace: orders}
spec:
  selector:
    matchLabels: {app: cart}
  template:
    metadata:
      labels: {app: cart, tier: front}
    spec:
      serviceAccountName: cart
      containers:
      - {name: app, image: registry.example.com/orders/cart:1.7}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: ledger, namespace: orders}
spec:
  podSelector:
    matchLabels: {app: ledger}
  ingress:
  - from: [{podSelector: {matchLabels: {app: payments}}}]
    ports: [{port: 6432}]
