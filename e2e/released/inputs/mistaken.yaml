apiVersion: security.istio.io/v1
kind: PeerAuthentication
metadata: {name: web, namespace: shop}
spec:
  mtls: {mode: STRICT}
  selectr: {matchLabels: {app: web}}
