# What the property tests make objects from. Every kind that a section declares needs an entry, whose objects must be
# able to change a status. Objects are named a or b. <x|y> stands for either, and $NS for any namespace.

namespaces: |
  metadata:
    labels: {env: <prod|dev>, <|istio.io/rev: canary,|istio-injection: enabled,|istio.io/dataplane-mode: ambient,> <|pod-security.kubernetes.io/enforce: restricted>}
services: |
  spec: {selector: {app: web}, ports: [{port: 80, targetPort: <80|8080|http>, name: <tcp|http>}]}

deployments.apps: &controller |
  metadata: {labels: {<|||app.kubernetes.io/component: <kustomize|helm>-controller>}}
  spec:
    template:
      metadata: {labels: {app: <web|web|db>, <||sidecar.istio.io/inject: "<true|false>"|istio.io/rev: canary>}}
      spec: {serviceAccountName: <a|b>, containers: [{args: [<|--default-service-account=ci>], ports: [{name: http, containerPort: <80|8080>}]}]}
daemonsets.apps: *controller
jobs.batch: *controller
replicasets.apps: *controller
replicationcontrollers: *controller
rollouts.argoproj.io: *controller
statefulsets.apps: *controller
cronjobs.batch: |
  spec: {jobTemplate: {spec: {template: {metadata: {labels: {app: <web|db>}}}}}}
pods: |
  metadata:
    labels: {app: <web|db>}
    <||ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: a, controller: true}]>

networkpolicies.networking.k8s.io: |
  spec:
    podSelector: {<|matchLabels: {app: <web|cart>}>}
    <ingress: [{from|ingress: [{from|egress: [{to>: [
      {<|namespaceSelector: {matchLabels: {<env: prod|name: $NS|kubernetes.io/metadata.name: $NS>}},> podSelector: {matchLabels: {app: <web|db>}}}],
      ports: [{port: <80|8080|http|https|15008>}]}]
adminnetworkpolicies.policy.networking.k8s.io: &foreign |
  spec: {<ingress|egress>: [], subject: {namespaces: {matchLabels: {<|env: prod|env: qa|env: qa>}}}}
baselineadminnetworkpolicies.policy.networking.k8s.io: *foreign
clusternetworkpolicies.policy.networking.k8s.io: *foreign
clusternetworkpolicies.crd.antrea.io: *foreign
networkpolicies.crd.antrea.io: *foreign
globalnetworkpolicies.crd.projectcalico.org: *foreign
networkpolicies.crd.projectcalico.org: *foreign
globalnetworkpolicies.projectcalico.org: *foreign
networkpolicies.projectcalico.org: *foreign
ciliumclusterwidenetworkpolicies.cilium.io: *foreign
ciliumnetworkpolicies.cilium.io: *foreign

roles.rbac.authorization.k8s.io: &role |
  rules: [{apiGroups: ["*"], verbs: [<get|"*">], resources: [<secrets|pods|"*">]}]
clusterroles.rbac.authorization.k8s.io: *role
rolebindings.rbac.authorization.k8s.io: |
  roleRef: {kind: <Role|ClusterRole>, name: <a|b>}
  subjects: [{kind: User, name: jane}, {kind: Group, name: "system:serviceaccounts<|:$NS>"}, {kind: ServiceAccount, namespace: $NS, name: <a|b>}]
serviceaccounts: |
  automountServiceAccountToken: false
clusterrolebindings.rbac.authorization.k8s.io: |
  roleRef: {kind: ClusterRole, name: <a|b>}
  subjects: [<{kind: User, name: jane}|{kind: Group, name: "system:serviceaccounts:$NS"}>]

configmaps/istio: |
  data:
    mesh: "{<|rootNamespace: $NS,> <|trustDomain: example.org,> <||discoverySelectors: [{matchLabels: {env: prod}}]>}"
peerauthentications.security.istio.io: |
  metadata: {labels: {<|||istio.io/rev: canary>}}
  spec:
    mtls: {mode: <STRICT|DISABLE|UNSET>}
    <|selector: {matchLabels: {app: web}}
    portLevelMtls: {80: {mode: PERMISSIVE}}>
authorizationpolicies.security.istio.io: |
  metadata: {labels: {<||||istio.io/rev: canary>}}
  spec:
    action: <ALLOW|DENY>
    <|selector: {matchLabels: {app: <web|cart>}}>
    rules: [<|{}|{from: [{source: {principals: [cluster.local/ns/$NS/<sa/a|sa/b|*>]}}]}|{to: [{operation: {<ports: ["80"]|paths: [/]>}}]}>]
requestauthentications.security.istio.io: |
  spec: {<|selector: {matchLabels: {app: web}}>}

validatingadmissionpolicies.admissionregistration.k8s.io: &native |
  spec:
    matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: ["*"], resources: [<pods|nodes>]}]}
    validations: [{expression: "true"}]
mutatingadmissionpolicies.admissionregistration.k8s.io: *native
validatingadmissionpolicybindings.admissionregistration.k8s.io: &binding |
  spec:
    policyName: <a|b>
    validationActions: [<Deny|Warn>]
    matchResources: {namespaceSelector: {matchLabels: {<|env: prod>}}}
mutatingadmissionpolicybindings.admissionregistration.k8s.io: *binding
validatingwebhookconfigurations.admissionregistration.k8s.io: &webhooks |
  metadata: {labels: {<|istio.io/rev: <canary|next>, <|istio.io/tag: <canary|default>>>}}
  webhooks:
    - name: <validate.kyverno.svc|validate.kyverno.svc|check.example.com>
      namespaceSelector: {matchLabels: {<|env: prod>}}
      rules: [{apiGroups: [""], apiVersions: [v1], operations: ["*"], resources: [<pods|nodes>]}]
mutatingwebhookconfigurations.admissionregistration.k8s.io: *webhooks

configmaps/kyverno: |
  data: {resourceFilters: "[*,$NS,*]"}
deployments.apps/kyverno-admission-controller: |
  spec:
    template:
      spec:
        containers: [{args: [--enablePolicyException=<true|true|false>, "--exceptionNamespace=<*|$NS>"]}]
clusterpolicies.kyverno.io: &policy |
  spec:
    rules:
      - name: r
        match: {any: [{resources: {kinds: [Pod]<|, namespaces: [$NS]>}}]}
        <validate: {failureAction: <Audit|Enforce>, deny: {}}|generate: {apiVersion: v1, kind: Secret, name: x, namespace: shop, data: {}}>
policies.kyverno.io: *policy
policyexceptions.kyverno.io: |
  spec:
    exceptions: [{policyName: "<||$NS/><a|b>", ruleNames: [<r|other|"*">]}]
    match:
      <any|all>:
        - resources: {kinds: [Pod], namespaces: [$NS, <$NS|"k*">]}
        <|- resources: {namespaceSelector: {matchLabels: {<env|"e?v">: <prod|dev|"p*">}}}>

validatingpolicies.policies.kyverno.io: &cel-policy |
  spec:
    matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: ["*"], resources: [<pods|nodes>]}]}
mutatingpolicies.policies.kyverno.io: *cel-policy
generatingpolicies.policies.kyverno.io: *cel-policy
imagevalidatingpolicies.policies.kyverno.io: *cel-policy
deletingpolicies.policies.kyverno.io: *cel-policy
namespacedvalidatingpolicies.policies.kyverno.io: *cel-policy
namespacedmutatingpolicies.policies.kyverno.io: *cel-policy
namespacedgeneratingpolicies.policies.kyverno.io: *cel-policy
namespacedimagevalidatingpolicies.policies.kyverno.io: *cel-policy
namespaceddeletingpolicies.policies.kyverno.io: *cel-policy
policyexceptions.policies.kyverno.io: |
  spec:
    policyRefs: [{kind: <|Namespaced><Validating|Mutating>Policy, name: <a|b>}]
    <|expiresAt: "2020-01-01T00:00:00Z">

kustomizations.kustomize.toolkit.fluxcd.io: &flux |
  spec: {<|serviceAccountName: ci>}
helmreleases.helm.toolkit.fluxcd.io: *flux
applications.argoproj.io: |
  spec: {project: <a|b>, destination: {name: in-cluster, namespace: $NS}}
  status: {<|controllerNamespace: shop>}
appprojects.argoproj.io: |
  metadata: {namespace: shop}
  spec:
    sourceNamespaces: [<$NS|"*"|"*">]
    destinationServiceAccounts: [{server: "*", namespace: <$NS|"*">, defaultServiceAccount: ci}]
configmaps/argocd-cm: |
  metadata: {namespace: shop}
  data: {application.sync.impersonation.enabled: "<true|true|true|false>"}
configmaps/argocd-cmd-params-cm: |
  metadata: {namespace: shop}
  data: {application.namespaces: <none|"*">}

executors.inforce.dev: |
  metadata: {generation: 1}
  spec:
    serviceAccountName: ci
    needs: [{resource: <pods|secrets>, namespace: $NS, verbs: [get]}]
    <|manifests:
      - apiVersion: rbac.authorization.k8s.io/v1
        kind: RoleBinding
        metadata: {name: new, namespace: $NS}
        roleRef: {kind: <Role|ClusterRole>, name: <a|b>}>
  status: {observedGeneration: <0|1>, allowed: <0|1>, denied: 0, unknown: 0, denials: [], unknowns: [], truncated: false, conditions: []}
guardrails.inforce.dev: |
  spec:
    namespaceSelector: {matchLabels: {<|env: prod>}}
    subject: {user: jane}
    assertions:
      - name: access
        expression: "!authorizer.group('').resource('secrets').namespace(<namespaceObject.metadata.name|'$NS'>).check('get').allowed()"
      - name: section
        expression: "<effective.mtls.mode == 'STRICT'|effective.<ingress|egress>.isolation == 'Open'|effective.mesh.coveredCount == 0|effective.authorization.deniesByDefault|size(effective.<attached|admission|executors|findings>) % 2 == 0>"
      - name: listing
        expression: "<true|whoCan('get', 'secrets').all(s, false)|clusterAdmins().size() == 0|whoCanReach().size() % 2 == 0>"
