# Every value of the chart, away from its default.
global: {anything: 1}
image: {repository: example.com/inforce, tag: "1", pullPolicy: Always, pullSecrets: [{name: pull}]}
replicas: 3
resources: {limits: {memory: 1Gi}}
nodeSelector: {pool: system}
tolerations: [{operator: Exists}]
priorityClassName: high
logFormat: text
namespaceMetrics: false
extraArgs: [--review-qps=100]
istio: {namespace: mesh, revision: canary}
kyverno: {namespace: policies}
reviews: {enabled: true}
webhook: {enabled: true, failurePolicy: Fail, timeoutSeconds: 30}
tls: {source: secret, secretName: own, caBundle: pem}
hub: {clusterName: edge, kubeconfigSecret: hub}
serviceMonitor: {enabled: true, labels: {team: a}}
networkPolicy: {enabled: true, metricsFrom: {matchLabels: {team: a}}}
