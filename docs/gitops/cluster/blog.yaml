apiVersion: v1
kind: Namespace
metadata: {name: blog}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: deployer, namespace: blog}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tenant-deployer}
subjects: [{kind: ServiceAccount, name: deploer, namespace: blog}] # The mistake.
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: site, namespace: blog}
spec:
  interval: 10m
  sourceRef: {kind: GitRepository, name: fleet, namespace: flux-system}
  path: ./blog
  targetNamespace: blog
  serviceAccountName: deployer
  prune: true
