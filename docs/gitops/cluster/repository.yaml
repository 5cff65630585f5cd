apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: fleet, namespace: flux-system}
spec:
  interval: 1m
  url: https://git.example.com/platform/fleet
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: tenant-deployer}
rules:
- apiGroups: [""]
  resources: [configmaps, services]
  verbs: [get, create, patch, delete]
