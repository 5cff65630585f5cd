# Generated from config/chart by make generate.
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: "inforce"
  namespace: "inforce-system"
  labels:
    app.kubernetes.io/name: inforce
    app.kubernetes.io/instance: "inforce"
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: inforce, app.kubernetes.io/instance: "inforce"}
  endpoints:
  # Keeps the namespace label of per-namespace series.
  - {port: metrics, honorLabels: true}

