# No image is published. Build the Dockerfile, push it where your nodes can pull it, and name it here.
image:
  repository: inforce
  tag: "" # Default: the chart's appVersion.
  pullPolicy: IfNotPresent
  pullSecrets: []

replicas: 2

# Enough for 5,000 namespaces within the request, and 20,000 within the limit. See docs/operations.md.
resources:
  requests: {cpu: 50m, memory: 128Mi}
  limits: {memory: 512Mi}

nodeSelector: {}
tolerations: []
priorityClassName: ""

logFormat: json
namespaceMetrics: true
extraArgs: []

istio:
  namespace: istio-system
  revision: default
kyverno:
  namespace: kyverno

# Serves SubjectAccessReviews from the cache, at the Service <release>-api.
reviews:
  enabled: false

# Refuses broken policies, and changes that break a Guardrail.
webhook:
  enabled: false
  failurePolicy: Ignore
  timeoutSeconds: 5

# The certificate for reviews and the webhook.
tls:
  # generated: made by this chart, and kept across upgrades. certManager: issued by cert-manager.
  # secret: your own, in secretName, with its CA in caBundle (PEM).
  source: generated
  secretName: ""
  caBundle: ""

# Mirrors this cluster's ManifestWorks as Executors.
hub:
  clusterName: ""
  # A Secret with the hub's kubeconfig under the key kubeconfig. Empty: this cluster is the hub.
  kubeconfigSecret: ""

serviceMonitor:
  enabled: false
  labels: {}

networkPolicy:
  enabled: false
  # The namespaces that may scrape metrics.
  metricsFrom:
    matchLabels: {kubernetes.io/metadata.name: monitoring}
