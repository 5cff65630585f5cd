# The cluster that refused.md walks through. It has three mistakes.
apiVersion: v1
kind: Namespace
metadata:
  name: orders
  labels: {istio-injection: enabled}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: orders}
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web, tier: front}
    spec:
      serviceAccountName: web
      containers:
      - {name: app, image: registry.example.com/orders/web:2.1}
---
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
      serviceAccountName: carts
      containers:
      - {name: app, image: registry.example.com/orders/cart:1.7}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: report, namespace: orders}
spec:
  schedule: "0 3 * * *"
  jobTemplate:
    spec:
      template:
        metadata:
          labels: {app: report, tier: front, sidecar.istio.io/inject: "false"}
        spec:
          restartPolicy: Never
          containers:
          - {name: app, image: registry.example.com/orders/report:1.0}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: payments, namespace: orders}
spec:
  selector:
    matchLabels: {app: payments}
  template:
    metadata:
      labels: {app: payments}
    spec:
      serviceAccountName: payments
      containers:
      - name: app
        image: registry.example.com/orders/payments:3.0
        ports: [{containerPort: 8080}]
---
apiVersion: v1
kind: Service
metadata: {name: payments, namespace: orders}
spec:
  selector: {app: payments}
  ports: [{name: http, port: 80, targetPort: 8080}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: ledger, namespace: orders}
spec:
  selector:
    matchLabels: {app: ledger}
  template:
    metadata:
      labels: {app: ledger}
    spec:
      containers:
      - name: app
        image: registry.example.com/orders/ledger:16
        ports: [{containerPort: 6432}]
---
apiVersion: v1
kind: Service
metadata: {name: ledger, namespace: orders}
spec:
  selector: {app: ledger}
  ports: [{name: tcp, port: 5432, targetPort: 6432}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: default-deny, namespace: orders}
spec:
  podSelector: {}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: payments, namespace: orders}
spec:
  podSelector:
    matchLabels: {app: payments}
  ingress:
  - from: [{podSelector: {matchLabels: {tier: front}}}]
    ports: [{port: 8080}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: ledger, namespace: orders}
spec:
  podSelector:
    matchLabels: {app: ledger}
  ingress:
  - from: [{podSelector: {matchLabels: {app: payments}}}]
    ports: [{port: 5432}]
---
apiVersion: security.istio.io/v1
kind: PeerAuthentication
metadata: {name: default, namespace: orders}
spec:
  mtls: {mode: STRICT}
---
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata: {name: payments, namespace: orders}
spec:
  selector:
    matchLabels: {app: payments}
  rules:
  - from: [{source: {principals: [cluster.local/ns/orders/sa/web]}}]
    to: [{operation: {methods: [GET]}}]
  - from: [{source: {principals: [cluster.local/ns/orders/sa/cart]}}]
    to: [{operation: {methods: [POST], paths: [/charge]}}]
