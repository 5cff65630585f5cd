apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: effectivepolicies.inforce.dev
spec:
  group: inforce.dev
  names:
    categories:
    - inforce
    kind: EffectivePolicy
    plural: effectivepolicies
    shortNames:
    - epol
    singular: effectivepolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.summary.ingress
      name: Ingress
      type: string
    - jsonPath: .status.summary.egress
      name: Egress
      type: string
    - jsonPath: .status.summary.mtls
      name: mTLS
      type: string
    - jsonPath: .status.summary.covers
      name: Covers
      type: string
    - jsonPath: .status.summary.authorization
      name: Authorization
      type: string
    - jsonPath: .status.mtls.source
      name: Source
      priority: 1
      type: string
    - jsonPath: .status.mtls.workloadCount
      name: Workloads
      priority: 1
      type: integer
    - jsonPath: .status.admissionCount
      name: Admission
      type: integer
    - jsonPath: .status.summary.executors
      name: Executors
      type: string
    - jsonPath: .status.summary.guardrails
      name: Guardrails
      type: string
    - jsonPath: .status.findingCount
      name: Findings
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: What is in force in one namespace. The operator makes one per namespace, named default.
        properties:
          spec:
            description: "Empty: there is nothing to configure."
            type: object
          status:
            description: What is in force. Lists are capped; each has its true count beside it.
            nullable: true
            properties:
              admission:
                description: The admission policies that apply here, once for each of their actions.
                items:
                  description: An admission policy that applies here.
                  properties:
                    action:
                      description: Deny, Warn, Audit, Mutate, Generate or Delete.
                      enum:
                      - Deny
                      - Warn
                      - Audit
                      - Mutate
                      - Generate
                      - Delete
                      type: string
                    coverage:
                      description: Full, or Partial when it also depends on the request or an exception cuts into it.
                      enum:
                      - Full
                      - Partial
                      type: string
                    kind:
                      description: The policy's kind, or PodSecurity.
                      type: string
                    name:
                      description: The policy's name, or the Pod Security level.
                      type: string
                    reason:
                      description: Why the coverage is partial.
                      nullable: true
                      type: string
                  required:
                  - action
                  - coverage
                  - kind
                  - name
                  type: object
                type: array
              admissionCount:
                description: How many admission entries there are.
                format: uint
                minimum: 0.0
                type: integer
              attached:
                description: The AuthorizationPolicies and RequestAuthentications that attach here. One of the root namespace that selects no workload here is left out.
                items:
                  description: An Istio policy that attaches to workloads here.
                  properties:
                    action:
                      description: ALLOW, DENY, AUDIT or CUSTOM, for an AuthorizationPolicy.
                      nullable: true
                      type: string
                    dryRun:
                      description: Whether it only logs.
                      type: boolean
                    effect:
                      default: ""
                      description: What it does, in words, such as "allows nothing".
                      type: string
                    kind:
                      description: AuthorizationPolicy or RequestAuthentication.
                      type: string
                    policy:
                      description: The policy, as namespace/name.
                      type: string
                    rules:
                      description: Each of its rules, in words.
                      items:
                        type: string
                      type: array
                    selector:
                      additionalProperties:
                        type: string
                      description: The labels that a pod must carry. Absent for every workload.
                      type: object
                    targets:
                      description: The gateways or waypoint services that it attaches to instead of pods, as Kind/name.
                      items:
                        type: string
                      type: array
                  required:
                  - kind
                  - policy
                  type: object
                type: array
              attachedCount:
                description: How many policies attach.
                format: uint
                minimum: 0.0
                type: integer
              authorization:
                description: What the mesh does with requests. Absent as mtls is.
                nullable: true
                properties:
                  deniesByDefault:
                    description: Whether a new workload refuses the requests that no rule allows.
                    type: boolean
                  effect:
                    description: AllowsAll, DeniesAll, or Rules when it depends on the workload or the request.
                    enum:
                    - AllowsAll
                    - Rules
                    - DeniesAll
                    type: string
                required:
                - deniesByDefault
                - effect
                type: object
              conditions:
                description: "Ready: computed from current inputs."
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
              egress:
                description: Connections from them.
                nullable: true
                properties:
                  isolation:
                    description: DeniedByDefault if a policy selects every pod, and none opens a new pod to all on every port. Open if there is no policy, or one allows everything for every pod. Unknown if another engine has a say. Otherwise PartlyIsolated.
                    enum:
                    - Unknown
                    - Open
                    - PartlyIsolated
                    - DeniedByDefault
                    type: string
                  policies:
                    description: The NetworkPolicies of this direction.
                    items:
                      description: A NetworkPolicy. The pods that it selects get only what it, or another that selects them, allows.
                      properties:
                        allows:
                          description: Each of its rules, in words.
                          items:
                            type: string
                          type: array
                        name:
                          description: Its name.
                          type: string
                        selector:
                          description: The pods that it selects. Empty for every pod.
                          type: string
                      required:
                      - allows
                      - name
                      - selector
                      type: object
                    type: array
                  policyCount:
                    description: How many there are.
                    format: uint
                    minimum: 0.0
                    type: integer
                  reason:
                    description: Why it is Unknown.
                    nullable: true
                    type: string
                required:
                - isolation
                - policies
                - policyCount
                type: object
              executorCount:
                description: How many Executors there are.
                format: uint
                minimum: 0.0
                type: integer
              executors:
                description: The Executors of this namespace, those that lack a right first.
                items:
                  description: The counts of one Executor.
                  properties:
                    allowed:
                      description: Checks that passed.
                      format: uint
                      minimum: 0.0
                      type: integer
                    authorized:
                      description: Whether it holds every right that it needs. Absent when that could not be told.
                      nullable: true
                      type: boolean
                    denied:
                      description: Checks that were refused.
                      format: uint
                      minimum: 0.0
                      type: integer
                    name:
                      description: The Executor.
                      type: string
                    serviceAccountName:
                      description: Its service account.
                      type: string
                    unknown:
                      description: Checks that could not be made.
                      format: uint
                      minimum: 0.0
                      type: integer
                  required:
                  - allowed
                  - denied
                  - name
                  - serviceAccountName
                  - unknown
                  type: object
                type: array
              findingCount:
                description: How many findings there are.
                format: uint
                minimum: 0.0
                type: integer
              findings:
                description: Policies that are broken, ignored or surprising, the most severe first.
                items:
                  description: Something wrong or surprising about a policy.
                  properties:
                    message:
                      description: What is wrong.
                      type: string
                    object:
                      description: The object, as Kind/namespace/name or Kind/name.
                      type: string
                    path:
                      description: The field.
                      type: string
                    rule:
                      description: The rule's id, as `inforce lint --list-rules` lists it.
                      type: string
                    severity:
                      description: error, warning or info.
                      enum:
                      - error
                      - warning
                      - info
                      type: string
                  required:
                  - message
                  - object
                  - rule
                  - severity
                  type: object
                type: array
              guardrailCount:
                description: How many assertions apply.
                format: uint
                minimum: 0.0
                type: integer
              guardrails:
                description: The result here of each Guardrail assertion, failures first.
                items:
                  description: The result of one assertion in this namespace.
                  properties:
                    assertion:
                      description: The assertion.
                      type: string
                    bindings:
                      description: The bindings behind the rights that a failed assertion saw.
                      items:
                        type: string
                      type: array
                    message:
                      description: Why it failed, or could not be evaluated.
                      nullable: true
                      type: string
                    name:
                      description: The Guardrail.
                      type: string
                    result:
                      description: Pass, Exempt, Fail or Error. An error is never a pass.
                      enum:
                      - Fail
                      - Error
                      - Exempt
                      - Pass
                      type: string
                  required:
                  - assertion
                  - name
                  - result
                  type: object
                type: array
              ingress:
                description: Connections to this namespace's pods. Absent when NetworkPolicies could not be read.
                nullable: true
                properties:
                  isolation:
                    description: DeniedByDefault if a policy selects every pod, and none opens a new pod to all on every port. Open if there is no policy, or one allows everything for every pod. Unknown if another engine has a say. Otherwise PartlyIsolated.
                    enum:
                    - Unknown
                    - Open
                    - PartlyIsolated
                    - DeniedByDefault
                    type: string
                  policies:
                    description: The NetworkPolicies of this direction.
                    items:
                      description: A NetworkPolicy. The pods that it selects get only what it, or another that selects them, allows.
                      properties:
                        allows:
                          description: Each of its rules, in words.
                          items:
                            type: string
                          type: array
                        name:
                          description: Its name.
                          type: string
                        selector:
                          description: The pods that it selects. Empty for every pod.
                          type: string
                      required:
                      - allows
                      - name
                      - selector
                      type: object
                    type: array
                  policyCount:
                    description: How many there are.
                    format: uint
                    minimum: 0.0
                    type: integer
                  reason:
                    description: Why it is Unknown.
                    nullable: true
                    type: string
                required:
                - isolation
                - policies
                - policyCount
                type: object
              mesh:
                description: The workloads that the mode covers. Absent with mtls, or when workloads could not be listed.
                nullable: true
                properties:
                  coveredCount:
                    description: How many are in the mesh, with no port in a weaker mode than the namespace.
                    format: uint
                    minimum: 0.0
                    type: integer
                  workloadCount:
                    description: How many workloads there are.
                    format: uint
                    minimum: 0.0
                    type: integer
                  workloads:
                    description: Each controller of pods and each pod that has none, the least protected first.
                    items:
                      description: Where one workload stands with the mesh.
                      properties:
                        covered:
                          description: Whether that is at least the namespace's mode.
                          type: boolean
                        dataPlane:
                          description: Sidecar, Ambient, or None outside the mesh.
                          enum:
                          - None
                          - Sidecar
                          - Ambient
                          - Gateway
                          type: string
                        mtls:
                          description: The weakest mode of any of its ports, None outside the mesh, or Unknown.
                          type: string
                        name:
                          description: The workload, as kind/name.
                          type: string
                        reason:
                          description: Why it is not covered.
                          nullable: true
                          type: string
                        revision:
                          description: The Istio revision of its sidecar.
                          nullable: true
                          type: string
                        tag:
                          description: The tag by which it asks for that revision.
                          nullable: true
                          type: string
                      required:
                      - covered
                      - dataPlane
                      - mtls
                      - name
                      type: object
                    type: array
                required:
                - coveredCount
                - workloadCount
                - workloads
                type: object
              mtls:
                description: Mutual TLS. Absent without Istio, outside its discoverySelectors, or when it could not be told (Ready is then False).
                nullable: true
                properties:
                  mode:
                    description: The mode of workloads that no workload policy selects.
                    enum:
                    - DISABLE
                    - PERMISSIVE
                    - STRICT
                    type: string
                  source:
                    description: The PeerAuthentication that sets the mode. Absent when Istio's default applies.
                    nullable: true
                    type: string
                  workloadCount:
                    description: How many workload policies there are.
                    format: uint
                    minimum: 0.0
                    type: integer
                  workloads:
                    description: "Workload policies in order of precedence: the first whose selector matches wins."
                    items:
                      description: A workload-level PeerAuthentication, resolved.
                      properties:
                        mode:
                          description: The mode of the ports that are not listed.
                          enum:
                          - DISABLE
                          - PERMISSIVE
                          - STRICT
                          type: string
                        policy:
                          description: The PeerAuthentication.
                          type: string
                        ports:
                          description: The ports that the policy names.
                          items:
                            description: One port of a workload.
                            properties:
                              mode:
                                description: The port's mode.
                                enum:
                                - DISABLE
                                - PERMISSIVE
                                - STRICT
                                type: string
                              port:
                                description: "The port that the workload listens on: a Service's targetPort."
                                format: uint16
                                maximum: 65535.0
                                minimum: 0.0
                                type: integer
                              source:
                                description: The PeerAuthentication that sets the mode. Absent when Istio's default applies.
                                nullable: true
                                type: string
                            required:
                            - mode
                            - port
                            type: object
                          type: array
                        selector:
                          additionalProperties:
                            type: string
                          description: The labels that a pod must carry.
                          type: object
                        source:
                          description: The PeerAuthentication that sets the mode. Absent when Istio's default applies.
                          nullable: true
                          type: string
                      required:
                      - mode
                      - policy
                      - ports
                      - selector
                      type: object
                    type: array
                required:
                - mode
                - workloadCount
                - workloads
                type: object
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                nullable: true
                type: integer
              summary:
                description: Short texts for the printer columns.
                properties:
                  authorization:
                    default: ""
                    description: What the AuthorizationPolicies come to.
                    type: string
                  covers:
                    default: ""
                    description: The workloads that the mode covers, out of all.
                    type: string
                  egress:
                    default: ""
                    description: How far egress is isolated.
                    type: string
                  executors:
                    description: Authorized Executors, out of all.
                    type: string
                  guardrails:
                    description: Passing assertions, out of all.
                    type: string
                  ingress:
                    default: ""
                    description: How far ingress is isolated.
                    type: string
                  mtls:
                    description: The namespace's mode, None outside the mesh, or Unknown.
                    type: string
                required:
                - executors
                - guardrails
                - mtls
                type: object
              truncated:
                description: Whether a list was cut. `inforce explain` prints all of it.
                type: boolean
              webhookCount:
                description: How many webhooks there are. Absent when they could not be listed.
                format: uint
                minimum: 0.0
                nullable: true
                type: integer
              webhooks:
                default: []
                description: The admission webhooks that select this namespace. What they do to a request is not known.
                items:
                  description: An admission webhook that selects this namespace.
                  properties:
                    configuration:
                      description: The name of that object.
                      type: string
                    coverage:
                      description: Full, or Partial when it also depends on the request.
                      enum:
                      - Full
                      - Partial
                      type: string
                    failurePolicy:
                      description: While the webhook is down, Fail refuses its requests, and Ignore lets them through.
                      enum:
                      - Fail
                      - Ignore
                      type: string
                    kind:
                      description: MutatingWebhookConfiguration or ValidatingWebhookConfiguration.
                      type: string
                    name:
                      description: The webhook's own name.
                      type: string
                    reason:
                      description: Why the coverage is partial.
                      nullable: true
                      type: string
                  required:
                  - configuration
                  - coverage
                  - failurePolicy
                  - kind
                  - name
                  type: object
                type: array
            required:
            - admission
            - admissionCount
            - attached
            - attachedCount
            - conditions
            - executorCount
            - executors
            - findingCount
            - findings
            - guardrailCount
            - guardrails
            - summary
            - truncated
            type: object
            x-kubernetes-map-type: atomic
        required:
        - spec
        title: EffectivePolicy
        type: object
        x-kubernetes-validations:
        - message: a namespace has one EffectivePolicy, named default
          rule: self.metadata.name == 'default'
    served: true
    storage: true
    subresources:
      status: {}
