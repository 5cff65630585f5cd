apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: executors.inforce.dev
spec:
  group: inforce.dev
  names:
    categories:
    - inforce
    kind: Executor
    plural: executors
    singular: executor
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.serviceAccountName
      name: Account
      type: string
    - jsonPath: .status.conditions[?(@.type=="Authorized")].status
      name: Authorized
      type: string
    - jsonPath: .status.allowed
      name: Allowed
      type: integer
    - jsonPath: .status.denied
      name: Denied
      type: integer
    - jsonPath: .status.unknown
      name: Unknown
      type: integer
    - jsonPath: .status.missing
      name: Missing
      type: string
    - jsonPath: .metadata.annotations.inforce\.dev/source
      name: Source
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Whether a service account of this namespace may do its job, kept current as RBAC changes.
        properties:
          spec:
            description: A service account and the job that it must be able to do.
            properties:
              manifests:
                description: "Objects that it applies. Roles and bindings also get the escalation check. Of other objects only apiVersion,\nkind, name, namespace and the deployer's own annotations are read (of a CRD, also its group, names and scope),\nso leave the rest out, and never paste Secret data."
                items:
                  properties:
                    apiVersion:
                      description: The object's group and version.
                      maxLength: 320
                      minLength: 1
                      type: string
                    kind:
                      description: The object's kind.
                      maxLength: 320
                      minLength: 1
                      type: string
                    metadata:
                      description: The object's name and namespace.
                      properties:
                        name:
                          description: The object's name.
                          maxLength: 320
                          minLength: 1
                          type: string
                        namespace:
                          description: "Default: the Executor's."
                          maxLength: 63
                          type: string
                      required:
                      - name
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  required:
                  - apiVersion
                  - kind
                  - metadata
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                maxItems: 10000
                type: array
              method:
                description: "How it applies its manifests: with kubectl (apply, server-side or replace), flux, helm, argocd or ocm. It then\nneeds only what that deployer does. Absent, each manifest needs get, create, update and patch."
                enum:
                - apply
                - server-side
                - replace
                - flux
                - helm
                - argocd
                - ocm
                - null
                nullable: true
                type: string
              needs:
                description: Rights that it needs, each by kind, by resource or by path.
                items:
                  description: Verbs on one kind, resource or path.
                  properties:
                    group:
                      description: "The resource's API group. Default: the core group."
                      maxLength: 253
                      nullable: true
                      type: string
                    kind:
                      description: "A kind that discovery knows: Deployment, v1/Pod or apps/v1/Deployment."
                      maxLength: 400
                      minLength: 1
                      nullable: true
                      type: string
                    name:
                      description: One object. Absent, the right is needed for every object.
                      maxLength: 320
                      nullable: true
                      type: string
                    namespace:
                      description: The namespace. Absent, the right is needed in every namespace.
                      maxLength: 63
                      nullable: true
                      type: string
                    path:
                      description: A non-resource URL, such as /metrics.
                      maxLength: 1024
                      nullable: true
                      pattern: ^/
                      type: string
                    purpose:
                      description: What fails without it, such as health check.
                      maxLength: 63
                      nullable: true
                      type: string
                    resource:
                      description: A resource as RBAC spells it, such as pods. Put log or scale in subresource.
                      maxLength: 253
                      minLength: 1
                      nullable: true
                      pattern: ^[^/]+$
                      type: string
                    subresource:
                      description: A subresource, such as log or scale.
                      maxLength: 253
                      nullable: true
                      type: string
                    verbs:
                      description: The verbs, in lower case.
                      items:
                        maxLength: 63
                        minLength: 1
                        type: string
                      maxItems: 32
                      minItems: 1
                      type: array
                  required:
                  - verbs
                  type: object
                  x-kubernetes-validations:
                  - message: set exactly one of kind, resource and path
                    rule: "[has(self.kind), has(self.resource), has(self.path)].exists_one(set, set)"
                  - message: group goes with resource; a kind carries its own, as in apps/v1/Deployment
                    rule: "!has(self.group) || has(self.resource)"
                  - message: a path has no namespace, name or subresource
                    rule: "!has(self.path) || !(has(self.__namespace__) || has(self.name) || has(self.subresource))"
                maxItems: 10000
                type: array
              options:
                description: The settings of that deployer.
                properties:
                  createNamespace:
                    description: "For helm: the namespace that --create-namespace makes."
                    maxLength: 63
                    minLength: 1
                    nullable: true
                    type: string
                  force:
                    description: It deletes an object that cannot be changed in place, and makes it again.
                    type: boolean
                  replace:
                    description: "For helm and argocd: it replaces an object that exists, which takes update."
                    type: boolean
                  serverSide:
                    description: "For helm and argocd: it applies server-side, and so creates by name. Default: true for helm, false for argocd."
                    nullable: true
                    type: boolean
                  storageNamespace:
                    description: "For helm: where it keeps its releases, as Secrets. Default: the Executor's namespace."
                    maxLength: 63
                    minLength: 1
                    nullable: true
                    type: string
                  teardown:
                    description: It deletes its objects when it is deleted itself.
                    type: boolean
                  wait:
                    description: "How it waits for its objects to be healthy: poll as Flux does, watch as helm --wait does, or legacy as Helm 3 does."
                    enum:
                    - poll
                    - watch
                    - legacy
                    - null
                    nullable: true
                    type: string
                type: object
              orphans:
                description: Manifests that it does not own, in spite of prune.
                items:
                  description: One object, matched exactly.
                  properties:
                    group:
                      default: ""
                      description: Its API group.
                      type: string
                    name:
                      default: ""
                      description: Its name.
                      type: string
                    namespace:
                      default: ""
                      description: Its namespace, if it has one.
                      type: string
                    resource:
                      default: ""
                      description: Its resource, such as deployments.
                      type: string
                  type: object
                maxItems: 10000
                type: array
              prune:
                description: Whether it owns what it applies, and so needs delete too.
                type: boolean
              requireNamespaces:
                description: Report a namespaced manifest that has no namespace, instead of placing it in the Executor's.
                type: boolean
              serviceAccountName:
                description: A service account of this namespace. It need not exist yet.
                maxLength: 253
                minLength: 1
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                type: string
              unknowns:
                description: Why it may apply more than is listed. Each counts as a check that could not be made.
                items:
                  maxLength: 1000
                  type: string
                maxItems: 100
                type: array
            required:
            - serviceAccountName
            type: object
          status:
            description: The outcome of every check. Lists are capped; the counts are true.
            nullable: true
            properties:
              allowed:
                description: Checks that passed.
                format: uint
                minimum: 0.0
                type: integer
              conditions:
                description: "Ready: computed from current inputs. Authorized: every check passed; Unknown when one could not be made."
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              denials:
                description: Every missing right.
                items:
                  description: A check that did not pass.
                  properties:
                    group:
                      description: The API group. Empty for the core group.
                      type: string
                    kind:
                      description: The kind, when it could not be mapped to a resource.
                      type: string
                    name:
                      description: The object's name.
                      type: string
                    namespace:
                      description: The namespace. Absent for a cluster-wide check.
                      type: string
                    path:
                      description: The non-resource URL.
                      type: string
                    purpose:
                      description: What fails without it, such as apply, prune or health check.
                      type: string
                    reason:
                      description: Why.
                      type: string
                    resource:
                      description: The resource.
                      type: string
                    subresource:
                      description: The subresource.
                      type: string
                    verb:
                      description: The verb; escalate or bind for the escalation check.
                      type: string
                  required:
                  - group
                  - reason
                  - verb
                  type: object
                type: array
              denied:
                description: Checks that were refused.
                format: uint
                minimum: 0.0
                type: integer
              missing:
                description: The first missing right, for the printer column.
                nullable: true
                type: string
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                nullable: true
                type: integer
              observedRequest:
                description: The value of the annotation inforce.dev/request that this status answers. Every check was put to the API server after it was set.
                nullable: true
                type: string
              truncated:
                description: Whether a list was cut.
                type: boolean
              unknown:
                description: Checks that could not be made.
                format: uint
                minimum: 0.0
                type: integer
              unknowns:
                description: Every check that could not be made.
                items:
                  description: A check that did not pass.
                  properties:
                    group:
                      description: The API group. Empty for the core group.
                      type: string
                    kind:
                      description: The kind, when it could not be mapped to a resource.
                      type: string
                    name:
                      description: The object's name.
                      type: string
                    namespace:
                      description: The namespace. Absent for a cluster-wide check.
                      type: string
                    path:
                      description: The non-resource URL.
                      type: string
                    purpose:
                      description: What fails without it, such as apply, prune or health check.
                      type: string
                    reason:
                      description: Why.
                      type: string
                    resource:
                      description: The resource.
                      type: string
                    subresource:
                      description: The subresource.
                      type: string
                    verb:
                      description: The verb; escalate or bind for the escalation check.
                      type: string
                  required:
                  - group
                  - reason
                  - verb
                  type: object
                type: array
            required:
            - allowed
            - conditions
            - denials
            - denied
            - truncated
            - unknown
            - unknowns
            type: object
            x-kubernetes-map-type: atomic
        required:
        - spec
        title: Executor
        type: object
    served: true
    storage: true
    subresources:
      status: {}
