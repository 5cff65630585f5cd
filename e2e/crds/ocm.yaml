# Stand-ins for Open Cluster Management's CRD. They accept anything, so tests can store objects that the real ones refuse.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: manifestworks.work.open-cluster-management.io}
spec:
  group: work.open-cluster-management.io
  scope: Namespaced
  names: {kind: ManifestWork, plural: manifestworks}
  versions:
  - name: v1
    served: true
    storage: true
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
