# Push the image where your nodes can pull it, and name it here. A release's chart names its own.
image:
  repository: inforce
  tag: "" # Default: the chart's appVersion.
  digest: "" # sha256:..., which then decides.
  pullPolicy: IfNotPresent
  pullSecrets: []

replicas: 2

# Enough for 5,000 namespaces within the request, and 20,000 within the limit. See docs/operations.md.
# A CPU limit lets a burst of writes time the webhook out: see docs/guardrails.md.
resources:
  requests: {cpu: 50m, memory: 128Mi}
  limits: {memory: 512Mi}

podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
# Default: over nodes, where that can be done. A constraint with no labelSelector gets the operator's.
topologySpreadConstraints: []
priorityClassName: ""

# Each field replaces that of a context that passes restricted Pod Security. The UID is the image's, 65532, unless
# runAsUser or the cluster chooses another.
podSecurityContext: {}
securityContext: {}

# How long a pod that is told to stop goes on answering reviews and the webhook. It should outlast the time that your
# cluster takes to remove a pod from a Service.
shutdownDelaySeconds: 10

logFormat: json
namespaceMetrics: true
# These come last, so they override the chart's own.
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

istio:
  namespace: istio-system
  revision: default
kyverno:
  namespace: kyverno
  # RELEASE-kyverno, if Kyverno's Helm release has another name.
  configMap: kyverno

# Serves SubjectAccessReviews from the cache, at the Service <release>-api.
reviews:
  enabled: false

# Refuses broken policies, and changes that break a Guardrail.
webhook:
  enabled: false
  failurePolicy: Ignore
  # The same for deletes, which only a Guardrail with alsoGuards: [Delete] refuses. With Fail, nothing that the webhook
  # guards can be deleted while inforce is down.
  deleteFailurePolicy: Ignore
  timeoutSeconds: 5

# The certificate for reviews and the webhook.
tls:
  # generated: issued and renewed by a small Deployment of this chart. certManager: issued by cert-manager.
  # secret: your own, in secretName, with its CA in caBundle (PEM).
  source: generated
  secretName: ""
  caBundle: ""
  # Of that Deployment. Default: 5m of CPU and 16Mi, limited to 64Mi.
  resources: {}
clusterDomain: cluster.local

# Derives an Executor from each Flux Kustomization and HelmRelease, and each Argo CD Application. See docs/gitops.md.
gitops:
  executors: true

# Mirrors this cluster's ManifestWorks as Executors.
hub:
  clusterName: ""
  # A Secret with the hub's kubeconfig under the key kubeconfig. Empty: this cluster is the hub.
  kubeconfigSecret: ""

serviceMonitor:
  enabled: false
  labels: {}

# The alerts, for the Prometheus Operator.
prometheusRule:
  enabled: false
  labels: {}

# The dashboard, as a ConfigMap for Grafana's sidecar.
dashboard:
  enabled: false
  labels: {} # Beside grafana_dashboard: "1".

networkPolicy:
  enabled: false
  # The namespaces that may scrape metrics.
  metricsFrom:
    matchLabels: {kubernetes.io/metadata.name: monitoring}
