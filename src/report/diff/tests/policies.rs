use super::*;

const NATIVE: &str = "
{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {env: prod}}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: max}, spec: {failurePolicy: Fail, paramKind: {apiVersion: v1, kind: ConfigMap}, matchConstraints: {resourceRules: [{apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments]}]}, validations: [{expression: 'object.spec.replicas <= int(params.data.max)', message: many}, {expression: '1 == 1'}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: bound}, spec: {policyName: max, validationActions: [Deny], matchResources: {namespaceSelector: {matchLabels: {env: prod}}}, paramRef: {name: strict, namespace: shop, parameterNotFoundAction: Deny}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: strict, namespace: shop}, data: {max: '3'}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: lax, namespace: shop}, data: {max: '999'}}
---
{apiVersion: inforce.dev/v1alpha1, kind: Guardrail, metadata: {name: g}, spec: {action: Deny, assertions: [{name: a, expression: '2 > 1'}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: hook}, webhooks: [{name: a.example.com, sideEffects: None, clientConfig: {caBundle: YQ==, url: 'https://a'}, namespaceSelector: {matchExpressions: [{key: skip, operator: NotIn, values: [always]}]}, rules: [{apiGroups: [''], resources: [pods, services]}]}]}
---
";

#[test]
fn edits_of_native_admission_are_reported_unless_they_change_nothing() {
    assert_edits(
        NATIVE,
        "
        replicas <= int | replicas >= int | unknown | changes validations.expression
        message: many | message: too many | |
        failurePolicy: Fail, | | |
        CREATE, UPDATE | UPDATE, CREATE | |
        CREATE, UPDATE | CREATE | weakens | covers fewer requests: it removes UPDATE
        [deployments] | ['*'] | tightens | covers more requests
        failurePolicy: Fail | failurePolicy: Ignore | weakens | lets requests through when it fails
        , {expression: '1 == 1'} | | weakens | drops 1 of its validations
        {failurePolicy | {matchConditions: [{name: m, expression: 'false'}], failurePolicy | weakens | ValidatingAdmissionPolicy max
        validationActions: [Deny] | validationActions: [Warn] | weakens | ValidatingAdmissionPolicyBinding bound lowers ValidatingAdmissionPolicy max from Deny to Warn in shop
        paramRef: {name: strict | paramRef: {name: lax | unknown | 
        NotFoundAction: Deny | NotFoundAction: Allow | weakens | params are missing
        matchLabels: {env: prod} | matchLabels: {env: prod, tier: a} | weakens | ValidatingAdmissionPolicyBinding bound
        max: '3' | max: '3000' | unknown | ConfigMap shop/strict changes data.max from 3 to 3000, which ValidatingAdmissionPolicy max reads
        max: '999' | max: '998' | |
        labels: {env: prod} | labels: {env: test} | weakens | Namespace shop lowers ValidatingAdmissionPolicy max from Deny to nothing
        labels: {env: prod} | labels: {env: prod, skip: always} | weakens | Namespace shop escapes ValidatingWebhookConfiguration hook
        labels: {env: prod} | labels: {env: prod, team: a} | |
        action: Deny, assertions | action: Audit, assertions | weakens | Guardrail g goes from Deny to Audit
        '2 > 1' | 'true' | weakens | Guardrail g drops 1 of its assertions
        '2 > 1' | '3 > 1' | unknown | Guardrail g changes assertions.expression
        sideEffects: None | sideEffects: None, failurePolicy: Ignore | weakens | ValidatingWebhookConfiguration hook lets requests through
        values: [always] | values: [always, often] | weakens | covers fewer requests
        [pods, services] | [pods] | weakens | covers fewer requests
        https://a | https://b | unknown | changes webhooks.clientConfig.url
        YQ== | Yg== | |",
    );
}

#[test]
fn a_policy_is_renamed_only_if_its_bindings_follow() {
    let renamed = edited(NATIVE, &[("name: max}", "name: most}")]);
    assert_eq!(diff(NATIVE, &renamed).causes[0].risk, Risk::Weakens);
    let followed = edited(&renamed, &[("policyName: max", "policyName: most")]);
    assert_eq!(said(NATIVE, &followed), NONE);
}

#[test]
fn a_namespace_that_moves_to_a_stricter_binding_only_tightens() {
    let spec = "spec: {policyName: max, validationActions: [Warn], matchResources: {namespaceSelector: {matchLabels: {env: test}}}}";
    let world = NATIVE.to_owned()
        + &object(
            "admissionregistration.k8s.io/v1",
            "ValidatingAdmissionPolicyBinding",
            "warns",
            spec,
        );
    let testing = edited(&world, &[("labels: {env: prod}", "labels: {env: test}")]);
    assert_eq!(
        said(&testing, &world),
        ["tightens: Namespace shop raises ValidatingAdmissionPolicy max from Warn to Deny"]
    );
}

const KYVERNO: &str = "
{apiVersion: v1, kind: Namespace, metadata: {name: shop}}
---
{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: nopriv}, spec: {validationFailureAction: Enforce, rules: [{name: r, context: [{name: c, configMap: {name: allowed, namespace: shop}}], match: {any: [{resources: {kinds: [Pod]}}]}, exclude: {any: [{resources: {namespaces: [lab]}}]}, validate: {deny: {}}}]}}
---
{apiVersion: kyverno.io/v2, kind: PolicyException, metadata: {name: e, namespace: kyverno}, spec: {exceptions: [{policyName: nopriv, ruleNames: [r]}], match: {any: [{resources: {kinds: [Pod], names: [one-pod]}}]}}}
---
{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: inject}, spec: {rules: [{name: m, match: {any: [{resources: {kinds: [ConfigMap]}}]}, mutate: {patchStrategicMerge: {data: {message: hello}, args: [src, dst]}}}]}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: allowed, namespace: shop}, data: {registry: ours}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: kyverno, namespace: kyverno}, data: {excludeGroups: admins}}
---
";

#[test]
fn edits_of_kyverno_are_reported_unless_they_change_nothing() {
    assert_edits(
        KYVERNO,
        "
        names: [one-pod] | names: ['*'] | weakens | PolicyException kyverno/e
        names: [one-pod] | names: ['?*'] | weakens | PolicyException kyverno/e exempts more requests
        , names: [one-pod] | | weakens | PolicyException kyverno/e
        names: [one-pod] | names: [other-pod] | unknown | replaces one-pod with other-pod
        namespaces: [lab] | namespaces: [lab, prod] | weakens | covers fewer requests
        Action: Enforce | Action: Audit | weakens | ClusterPolicy nopriv lowers its enforcement
        validate: {deny: {}} | validate: {deny: {}, failureAction: Enforce, message: no} | |
        {name: r, | {name: s, | unknown! | 
        {name: m, | {name: n2, | |
        message: hello | message: goodbye | unknown | ClusterPolicy inject changes
        [src, dst] | [dst, src] | unknown | reorders
        [src, dst] | [src, dst], limits: null | unknown | ClusterPolicy inject
        kinds: [ConfigMap] | kinds: [ConfigMap, Secret] | unknown | ClusterPolicy inject
        registry: ours | registry: any | unknown | which ClusterPolicy nopriv reads
        excludeGroups: admins | excludeGroups: everyone | unknown | which Kyverno reads",
    );
}

#[test]
fn a_stricter_action_does_not_hide_a_gutted_rule() {
    let audited = edited(KYVERNO, &[("Action: Enforce", "Action: Audit")]);
    let gutted = edited(KYVERNO, &[("deny: {}", "pattern: {}")]);
    assert_eq!(diff(&audited, &gutted).causes[0].risk, Risk::Unknown);
}

#[test]
fn a_policy_is_reported_where_the_files_have_no_namespace() {
    let spec =
        "spec: {rules: [{name: r, match: {resources: {kinds: [Node]}}, validate: {deny: {}}}]}";
    let policy = object("kyverno.io/v1", "ClusterPolicy", "nodes", spec);
    assert_eq!(
        said(&policy, ""),
        ["weakens: Removing ClusterPolicy nodes drops its checks"]
    );
}

const TRAFFIC: &str = "
{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: web}, spec: {podSelector: {matchLabels: {app: web}}, policyTypes: [Ingress], ingress: [{from: [{podSelector: {matchLabels: {app: gate}}}, {ipBlock: {cidr: 10.0.0.0/16}}], ports: [{port: 80}]}]}}
---
{apiVersion: security.istio.io/v1, kind: AuthorizationPolicy, metadata: {name: callers}, spec: {rules: [{from: [{source: {principals: [a, b], notNamespaces: [lab]}}], to: [{operation: {methods: [GET]}}]}]}}
---
{apiVersion: security.istio.io/v1, kind: AuthorizationPolicy, metadata: {name: admin}, spec: {action: DENY, rules: [{to: [{operation: {paths: [/admin, /debug]}}]}]}}
---
";

#[test]
fn edits_of_traffic_policies_have_a_direction() {
    assert_edits(
        TRAFFIC,
        "
        {port: 80} | {port: 80, protocol: TCP} | |
        policyTypes: [Ingress], | | |
        {port: 80} | {port: 80}, {port: 22} | weakens | NetworkPolicy default/web allows more
        , ports: [{port: 80}] | | weakens | allows more
        {port: 80} | {port: 81} | unknown | 
        10.0.0.0/16 | 0.0.0.0/0 | weakens | allows more
        {podSelector: {matchLabels: {app: gate}}} | {podSelector: {}} | weakens | allows more
        {podSelector: {matchLabels: {app: gate}}} | {namespaceSelector: {}, podSelector: {matchLabels: {app: gate}}} | weakens | allows more
        {podSelector: {matchLabels: {app: gate}}} | {namespaceSelector: {matchLabels: {a: b}}, podSelector: {matchLabels: {app: gate}}} | unknown | 
        {app: web} | {app: web, v: one} | unknown | 
        principals: [a, b] | principals: [a] | tightens | AuthorizationPolicy default/callers allows less
        principals: [a, b] | principals: ['*'] | weakens | allows more
        notNamespaces: [lab] | notNamespaces: [lab, dev] | tightens | allows less
        , to: [{operation: {methods: [GET]}}] | | weakens | allows more
        [/admin, /debug] | [/admin] | weakens | denies less
        action: DENY | action: ALLOW | weakens! | allows what it denied
        {name: admin} | {name: admin, annotations: {istio.io/dry-run: 'true'}} | weakens | stops denying",
    );
}

#[test]
fn a_first_policy_isolates_and_a_second_opens() {
    let policy = |name, spec| object("networking.k8s.io/v1", "NetworkPolicy", name, spec);
    let deny = policy("shop/deny", "spec: {podSelector: {}}");
    let allow = policy(
        "shop/allow",
        "spec: {podSelector: {matchLabels: {app: web}}, ingress: [{}]}",
    );
    let both = deny.clone() + &allow;
    assert_eq!(
        said("", &deny),
        ["tightens: NetworkPolicy shop/deny denies all connections to every pod"]
    );
    assert_eq!(
        said(&deny, &both),
        ["weakens: NetworkPolicy shop/allow allows more connections to pods with app=web"]
    );
    assert_eq!(diff(&both, &deny).causes[0].risk, Risk::Tightens);
    assert_eq!(diff(&both, &allow).causes[0].risk, Risk::Weakens);
}

const OTHERS: &str = "
{apiVersion: constraints.gatekeeper.sh/v1beta1, kind: K8sRequiredLabels, metadata: {name: owner}, spec: {enforcementAction: deny, match: {excludedNamespaces: [a]}, parameters: {message: hi}}}
---
{apiVersion: templates.gatekeeper.sh/v1, kind: ConstraintTemplate, metadata: {name: t}, spec: {targets: [{rego: deny}]}}
---
{apiVersion: cilium.io/v2, kind: CiliumNetworkPolicy, metadata: {name: c}, specs: [{ingress: [{fromEntities: [host]}]}]}
---
{apiVersion: projectcalico.org/v3, kind: NetworkPolicy, metadata: {name: n1, labels: {chart: one}}, spec: {order: 10}}
---
{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: h}, spec: {chart: {spec: {version: v1.0}}, values: {image: {tag: old}, password: hunter2}}}
---
";

#[test]
fn other_engines_policies_are_reported() {
    assert_edits(
        OTHERS,
        "
        Action: deny | Action: dryrun | weakens | K8sRequiredLabels owner goes from Deny to dryrun
        excludedNamespaces: [a] | excludedNamespaces: [a, b] | weakens | covers fewer requests
        message: hi | message: ho | unknown | parameters.message
        rego: deny | rego: allow | unknown | ConstraintTemplate
        [host] | [world] | unknown | CiliumNetworkPolicy default/c replaces host with world
        order: 10 | order: 20 | unknown | NetworkPolicy.projectcalico.org default/n1
        chart: one | chart: two | |
        version: v1.0 | version: v2.0 | unknown | what it installs is not read
        tag: old | tag: new | |",
    );
}

#[test]
fn what_may_be_a_password_is_never_shown() {
    let secret = object("v1", "Secret", "shop/strict", "stringData: {max: hunter2}");
    let world = edited(NATIVE, &[("kind: ConfigMap}", "kind: Secret}")]) + OTHERS + &secret;
    let diff = diff(&world, &edited(&world, &[("hunter2", "hunter3")]));
    assert_eq!(diff.causes.len(), 2);
    assert!(!serde_json::json!(diff).to_string().contains("hunter"));
}

#[test]
fn a_deny_all_that_is_split_in_two_weakens_nothing() {
    let policy = |name, types| {
        object(
            "networking.k8s.io/v1",
            "NetworkPolicy",
            name,
            &format!("spec: {{policyTypes: [{types}]}}"),
        )
    };
    let split = policy("shop/deny", "Ingress") + &policy("shop/out", "Egress");
    assert_eq!(
        said(&policy("shop/deny", "Ingress, Egress"), &split),
        ["neutral: NetworkPolicy shop/out denies what was denied already"]
    );
}

#[test]
fn another_way_to_write_a_match_or_an_expression_changes_nothing() {
    let policy = |filter, expression| {
        let spec = format!(
            "spec: {{rules: [{{name: r, match: {filter}, validate: {{cel: {{expressions: [{{expression: \"{expression}\"}}]}}}}}}]}}"
        );
        object("kyverno.io/v1", "ClusterPolicy", "p", &spec)
    };
    let old = policy("{resources: {kinds: [Pod]}}", "a == 'b c'");
    assert_eq!(
        said(
            &old,
            &policy("{any: [{resources: {kinds: [Pod]}}]}", "a  ==\\n 'b c'")
        ),
        NONE
    );
    assert_ne!(
        said(&old, &policy("{resources: {kinds: [Pod]}}", "a == 'b  c'")),
        NONE
    );
}
