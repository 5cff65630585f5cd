apiVersion: v1
kind: Namespace
metadata: {name: shop}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: deployer, namespace: shop}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tenant-deployer}
subjects: [{kind: ServiceAccount, name: deployer, namespace: shop}]
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: web, namespace: shop}
spec:
  interval: 10m
  sourceRef: {kind: GitRepository, name: fleet, namespace: flux-system}
  path: ./shop
  targetNamespace: shop
  serviceAccountName: deployer
  prune: true
