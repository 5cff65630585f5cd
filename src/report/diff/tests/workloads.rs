use super::*;

const SHOP: &str = "
{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {istio-injection: enabled, pod-security.kubernetes.io/enforce: baseline}}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: front, namespace: shop}, spec: {replicas: 2, template: {metadata: {labels: {app: web, version: v1}}, spec: {serviceAccountName: reader, containers: [{name: c, image: 'app:1', securityContext: {runAsNonRoot: true}}]}}}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: readers, namespace: shop}, roleRef: {kind: ClusterRole, name: view}, subjects: [{kind: ServiceAccount, name: reader}, {kind: ServiceAccount, name: twin}, {kind: ServiceAccount, name: trusted}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: ops, namespace: other}, roleRef: {kind: ClusterRole, name: cluster-admin}, subjects: [{kind: ServiceAccount, namespace: shop, name: ops}]}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: idle, namespace: shop, annotations: {note: a}}}
---
{apiVersion: security.istio.io/v1, kind: AuthorizationPolicy, metadata: {name: callers, namespace: shop}, spec: {selector: {matchLabels: {app: web}}, rules: [{from: [{source: {principals: [cluster.local/ns/shop/sa/trusted]}}]}]}}
---
{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: db, namespace: shop}, spec: {podSelector: {matchLabels: {app: db}}, ingress: [{from: [{podSelector: {matchLabels: {db-client: 'true'}}}]}]}}
---
{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: v1, namespace: other}, spec: {podSelector: {matchLabels: {version: v1}}}}
---
{apiVersion: projectcalico.org/v3, kind: GlobalNetworkPolicy, metadata: {name: zones}, spec: {selector: zone == 'dmz'}}
---
";

#[test]
fn edits_of_a_workload_are_reported_where_they_bear_on_policy() {
    assert_edits(
        SHOP,
        "
        app:1 | app:2 | |
        replicas: 2 | replicas: 3 | |
        name: front | name: back | |
        web, version: v1 | web, version: v2 | |
        serviceAccountName: reader | serviceAccountName: ops | weakens! | Deployment shop/front runs as ServiceAccount shop/ops, which may do anything
        serviceAccountName: reader, | | tightens | runs as ServiceAccount shop/default, which has fewer rights
        serviceAccountName: reader | serviceAccountName: twin | neutral | has the same rights
        serviceAccountName: reader | serviceAccountName: trusted | unknown | AuthorizationPolicy shop/callers names trusted
        {app: web, | {app: web2, | weakens! | escapes AuthorizationPolicy shop/callers
        {app: web, | {db-client: 'true', app: web, | weakens! | gains the connections that NetworkPolicy shop/db allows
        {app: web, | {zone: dmz, app: web, | unknown | GlobalNetworkPolicy zones may look for
        {app: web, | {sidecar.istio.io/inject: 'false', app: web, | weakens | takes pods out of the mesh
        {labels: {app | {annotations: {traffic.sidecar.istio.io/excludeInboundPorts: '80'}, labels: {app | weakens! | opens external
        containers: [ | hostNetwork: true, containers: [ | weakens | runs with hostNetwork
        runAsNonRoot: true | runAsNonRoot: true, privileged: true | weakens | a privileged container
        runAsNonRoot: true | | weakens | no longer has runAsNonRoot
        runAsNonRoot: true | runAsNonRoot: true, runAsUser: 1337 | weakens | the id of Istio's proxy
        name: c, | name: c, args: [--no-cross-namespace-refs=false], | unknown | gains the flag --no-cross
        front, namespace: shop | front, namespace: other | unknown | moves from shop
        name: callers, | name: callers, annotations: {helm.sh/hook: test}, | unknown | sets helm.sh/hook to test
        name: readers, | name: readers, annotations: {argocd.argoproj.io/hook: Skip}, | unknown | hook to Skip
        note: a | note: b | |
        note: a | eks.amazonaws.com/role-arn: admin | unknown | ServiceAccount shop/idle sets",
    );
}

#[test]
fn a_namespaces_labels_switch_engines() {
    assert_edits(
        SHOP,
        "
        injection: enabled | injection: disabled | weakens | Namespace shop takes pods out of the mesh
        istio-injection: enabled, | | weakens | takes pods out of the mesh
        enforce: baseline | enforce: restricted | breaks! | raises Pod Security's enforce level from baseline to restricted
        , pod-security.kubernetes.io/enforce: baseline | | weakens | from baseline to privileged
        enforce: baseline | enforce: baseline, pod-security.kubernetes.io/enforce-version: v1.0 | weakens | version from latest to v1.0",
    );
}

#[test]
fn unrelated_edits_are_counted() {
    let diff = diff(
        SHOP,
        &edited(SHOP, &[("app:1", "app:2"), ("note: a", "note: b")]),
    );
    assert_eq!((diff.changes.len(), diff.unrelated), (0, 2));
}

#[test]
fn a_new_workload_is_reported_only_for_what_a_plain_one_lacks() {
    let job = |spec: &str| {
        let spec = format!("spec: {{template: {{spec: {{{spec} containers: [{{name: c}}]}}}}}}");
        SHOP.to_owned() + &object("batch/v1", "Job", "shop/job", &spec)
    };
    assert_eq!(said(SHOP, &job("serviceAccountName: idle,")), NONE);
    assert_eq!(
        diff(SHOP, &job("serviceAccountName: ops,")).causes[0].risk,
        Risk::Weakens
    );
}

#[test]
fn an_engine_that_is_scaled_to_nothing_weakens() {
    let engine = edited(
        SHOP,
        &[("name: front", "name: kyverno-admission-controller")],
    );
    assert_edits(
        &engine,
        "\nreplicas: 2 | replicas: 0 | weakens! | stops an engine",
    );
}

#[test]
fn a_new_name_hides_nothing_that_changes_with_it() {
    let renamed = edited(
        SHOP,
        &[
            ("name: front", "name: back"),
            ("{app: web, v", "{app: back, v"),
            ("app:1", "back:1"),
        ],
    );
    assert_eq!(
        said(SHOP, &renamed),
        ["weakens: Deployment shop/back escapes AuthorizationPolicy shop/callers"]
    );
}

#[test]
fn a_workload_that_is_let_off_by_its_name_or_label_weakens() {
    let spec = "spec: {match: {any: [{resources: {kinds: [Pod], names: [legacy-*]}}]}}";
    let world = SHOP.to_owned() + &object("kyverno.io/v2", "PolicyException", "shop/e", spec);
    assert_edits(
        &world,
        "\nname: front | name: legacy-front | weakens | becomes exempt, by PolicyException shop/e",
    );
    let spec = "spec: {template: {metadata: {labels: {db-client: 'true'}}, spec: {containers: [{name: c}]}}}";
    assert_eq!(
        said(
            SHOP,
            &(SHOP.to_owned() + &object("batch/v1", "Job", "shop/job", spec))
        ),
        ["weakens: Job shop/job gains the connections that NetworkPolicy shop/db allows"]
    );
}

#[test]
fn plain_objects_that_open_the_cluster_or_feed_a_deployer_are_reported() {
    let world = "
{apiVersion: v1, kind: Service, metadata: {name: db}, spec: {type: ClusterIP, ports: [{port: 1}]}}
---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: disk}, spec: {nfs: {path: /}}}
---
{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: door, annotations: {a.io/whitelist-source-range: 10.0.0.0/8}}}
---
{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: apps}, spec: {postBuild: {substituteFrom: [{kind: ConfigMap, name: vars}]}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: vars}, data: {ROLE: view}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: argocd-rbac-cm}, data: {policy.default: readonly}}";
    assert_edits(
        world,
        "
        port: 1 | port: 2 | |
        ClusterIP | LoadBalancer | weakens! | reached from outside the cluster
        nfs | hostPath | weakens! | offers the host's /
        10.0.0.0/8 | 0.0.0.0/0 | unknown | whitelist-source-range
        ROLE: view | ROLE: admin | unknown | which Kustomization default/apps reads
        readonly | admin | unknown | which Argo CD reads",
    );
}

#[test]
fn a_tightened_label_names_the_workloads_that_it_would_stop() {
    let privileged =
        "spec: {template: {spec: {containers: [{name: c, securityContext: {privileged: true}}]}}}";
    let world = SHOP.to_owned()
        + &object("apps/v1", "DaemonSet", "shop/stopped-already", privileged)
        + &object("apps/v1", "DaemonSet", "other/elsewhere", privileged);
    assert_eq!(
        said(&world, &world.replace("baseline", "restricted")),
        [
            "breaks: Namespace shop stops Deployment front at its next pod (allowPrivilegeEscalation != false, \
          unrestricted capabilities, seccompProfile); raises Pod Security's enforce level from baseline to restricted"
        ]
    );
}
