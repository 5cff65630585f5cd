# Generated from config/chart by make generate.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: "inforce"
  namespace: "inforce-system"
  labels:
    app.kubernetes.io/name: inforce
    app.kubernetes.io/instance: "inforce"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: inforce, app.kubernetes.io/instance: "inforce"}
---
apiVersion: v1
kind: Service
metadata:
  name: "inforce-metrics"
  namespace: "inforce-system"
  labels:
    app.kubernetes.io/name: inforce
    app.kubernetes.io/instance: "inforce"
spec:
  # A replica that is not ready is the one whose metrics matter most.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: inforce, app.kubernetes.io/instance: "inforce"}
  ports:
  - {name: metrics, port: 8080, targetPort: metrics}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "inforce"
  namespace: "inforce-system"
  labels:
    app.kubernetes.io/name: inforce
    app.kubernetes.io/instance: "inforce"
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: inforce, app.kubernetes.io/instance: "inforce"}
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: inforce
        app.kubernetes.io/name: inforce
    spec:
      serviceAccountName: "inforce"
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
      - labelSelector:
          matchLabels:
            app.kubernetes.io/instance: inforce
            app.kubernetes.io/name: inforce
        maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
      containers:
      - name: inforce
        image: inforce:0.2.0
        imagePullPolicy: IfNotPresent
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        args:
        - run
        - --metrics-addr=:8080
        - --log-format=json
        - --leader-elect
        - --lease-namespace=inforce-system
        - --lease-name=inforce
        - --istio-namespace=istio-system
        - --revision=default
        - --kyverno-namespace=kyverno
        ports:
        - {name: metrics, containerPort: 8080}
        livenessProbe:
          httpGet: {path: /healthz, port: metrics}
          timeoutSeconds: 5
        readinessProbe:
          httpGet: {path: /readyz, port: metrics}
          periodSeconds: 5
          failureThreshold: 2
        resources:
          limits:
            memory: 512Mi
          requests:
            cpu: 50m
            memory: 128Mi

