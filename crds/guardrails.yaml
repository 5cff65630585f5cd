apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: guardrails.inforce.dev
spec:
  group: inforce.dev
  names:
    categories:
    - inforce
    kind: Guardrail
    plural: guardrails
    singular: guardrail
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.action
      name: Action
      type: string
    - jsonPath: .status.conditions[?(@.type=="Satisfied")].status
      name: Satisfied
      type: string
    - jsonPath: .status.namespaces
      name: Namespaces
      type: integer
    - jsonPath: .status.failing
      name: Failing
      type: integer
    - jsonPath: .status.errors
      name: Errors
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
        description: Standing CEL assertions, evaluated for each selected namespace whenever something that they read changes.
        properties:
          spec:
            description: Assertions, and the namespaces that they must hold in.
            properties:
              action:
                default: Audit
                description: Audit only reports. Warn and Deny also act at the webhook, on a change that would break an assertion.
                enum:
                - Audit
                - Warn
                - Deny
                type: string
              alsoGuards:
                description: "Has the webhook act on these too. Delete: that of a policy, role or binding, if an assertion would break. Unlabel: a change of labels that takes a namespace out of the selection."
                items:
                  enum:
                  - Delete
                  - Unlabel
                  type: string
                type: array
                x-kubernetes-list-type: set
              assertions:
                description: What must be true in each namespace.
                items:
                  description: One thing that must be true.
                  properties:
                    expression:
                      description: A boolean CEL expression over authorizer, namespaceObject, effective, variables, whoCan(), clusterAdmins() and whoCanReach().
                      maxLength: 16384
                      minLength: 1
                      type: string
                    message:
                      description: What to say when it is false.
                      maxLength: 512
                      nullable: true
                      type: string
                    name:
                      description: Unique within the Guardrail.
                      maxLength: 63
                      minLength: 1
                      type: string
                  required:
                  - expression
                  - name
                  type: object
                maxItems: 64
                minItems: 1
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              exemptions:
                description: Failures that are accepted for a time.
                items:
                  description: It covers what matches each of its lists, so nothing if one is empty.
                  properties:
                    assertions:
                      description: "Default: all."
                      items:
                        type: string
                      maxItems: 64
                      nullable: true
                      type: array
                    expires:
                      description: When it lapses, such as 2027-03-01T12:00:00Z. A date alone is the start of that day in UTC.
                      maxLength: 40
                      pattern: ^\d{4}-\d\d-\d\d(T\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d))?$
                      type: string
                    namespaces:
                      description: "Default: all."
                      items:
                        type: string
                      maxItems: 256
                      nullable: true
                      type: array
                    owner:
                      description: Who answers for it.
                      maxLength: 128
                      minLength: 1
                      type: string
                    reason:
                      description: Why it is accepted.
                      maxLength: 256
                      minLength: 1
                      type: string
                    subjects:
                      description: Leaves only these out of what whoCan, clusterAdmins and whoCanReach list. Each is an id, such as "User jane" or "shop/deployment/web".
                      items:
                        type: string
                      maxItems: 256
                      nullable: true
                      type: array
                  required:
                  - expires
                  - owner
                  - reason
                  type: object
                maxItems: 64
                type: array
              namespaceSelector:
                description: "The namespaces to evaluate. Default: all."
                nullable: true
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements. The requirements are ANDed.
                    items:
                      description: A label selector requirement is a selector that contains values, a key, and an operator that relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies to.
                          type: string
                        operator:
                          description: operator represents a key's relationship to a set of values. Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: values is an array of string values. If the operator is In or NotIn, the values array must be non-empty. If the operator is Exists or DoesNotExist, the values array must be empty. This array is replaced during a strategic merge patch.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels map is equivalent to an element of matchExpressions, whose key field is "key", the operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
              subject:
                description: "Whom a bare `authorizer` speaks for. Default: any authenticated user."
                nullable: true
                properties:
                  groups:
                    default: []
                    description: The user's groups.
                    items:
                      type: string
                    type: array
                  user:
                    default: ""
                    description: The user's name.
                    type: string
                type: object
              variables:
                default: []
                description: Named expressions, read as variables.NAME by assertions and by later variables.
                items:
                  description: A named expression, computed at most once for each namespace.
                  properties:
                    expression:
                      description: A CEL expression.
                      maxLength: 16384
                      minLength: 1
                      type: string
                    name:
                      description: A CEL identifier.
                      maxLength: 63
                      pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                      type: string
                  required:
                  - expression
                  - name
                  type: object
                maxItems: 64
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
            required:
            - assertions
            type: object
          status:
            description: How the selected namespaces fare.
            nullable: true
            properties:
              conditions:
                description: "Ready: compiled, and computed from current inputs. Satisfied: every assertion passes, or is exempt, in every namespace."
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
              errors:
                description: Namespaces where none fails, but one could not be evaluated.
                format: uint
                minimum: 0.0
                type: integer
              exempt:
                description: Namespaces where every assertion passes or is exempt, and one is exempt.
                format: uint
                minimum: 0.0
                type: integer
              exempted:
                description: The first assertions that would not pass but for an exemption.
                items:
                  description: An assertion that does not pass in one namespace.
                  properties:
                    assertion:
                      description: The assertion.
                      type: string
                    bindings:
                      description: The bindings behind the rights that the assertion saw.
                      items:
                        type: string
                      type: array
                    message:
                      description: Why.
                      type: string
                    namespace:
                      description: The namespace.
                      type: string
                    result:
                      description: Fail, Error or Exempt.
                      enum:
                      - Fail
                      - Error
                      - Exempt
                      - Pass
                      type: string
                  required:
                  - assertion
                  - message
                  - namespace
                  - result
                  type: object
                type: array
              exemptions:
                description: How each of spec.exemptions stands.
                items:
                  description: One exemption.
                  properties:
                    active:
                      description: False once it has lapsed.
                      type: boolean
                    expires:
                      description: As in the spec.
                      type: string
                    owner:
                      description: As in the spec.
                      type: string
                    reason:
                      description: As in the spec.
                      type: string
                  required:
                  - active
                  - expires
                  - owner
                  - reason
                  type: object
                type: array
              failing:
                description: Namespaces where an assertion fails.
                format: uint
                minimum: 0.0
                type: integer
              failureCount:
                description: How many failures and errors there are.
                format: uint
                minimum: 0.0
                type: integer
              failures:
                description: The first failures and errors.
                items:
                  description: An assertion that does not pass in one namespace.
                  properties:
                    assertion:
                      description: The assertion.
                      type: string
                    bindings:
                      description: The bindings behind the rights that the assertion saw.
                      items:
                        type: string
                      type: array
                    message:
                      description: Why.
                      type: string
                    namespace:
                      description: The namespace.
                      type: string
                    result:
                      description: Fail, Error or Exempt.
                      enum:
                      - Fail
                      - Error
                      - Exempt
                      - Pass
                      type: string
                  required:
                  - assertion
                  - message
                  - namespace
                  - result
                  type: object
                type: array
              namespaces:
                description: Selected namespaces.
                format: uint
                minimum: 0.0
                type: integer
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                nullable: true
                type: integer
              passing:
                description: Namespaces where every assertion passes.
                format: uint
                minimum: 0.0
                type: integer
            required:
            - conditions
            - errors
            - failing
            - failureCount
            - failures
            - namespaces
            - passing
            type: object
            x-kubernetes-map-type: atomic
        required:
        - spec
        title: Guardrail
        type: object
    served: true
    storage: true
    subresources:
      status: {}
