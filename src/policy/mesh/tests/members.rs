//! Which workloads are in the mesh, and which of them its mode covers.

use crate::{
    base::SyncState,
    crd::effective_policy::MeshWorkload,
    policy::{
        mesh::{INJECTORS, PEER_AUTHENTICATIONS},
        workloads,
    },
    snapshot::Snapshot,
    testing::*,
};

const INJECTED: &str = "istio-injection: enabled";
const AMBIENT: &str = "istio.io/dataplane-mode: ambient";

fn shop(labels: &str, objects: &[String]) -> Snapshot {
    let strict = peer_authentication("shop/all", "STRICT");
    snapshot(&(namespace("shop", labels) + &strict + &objects.concat()))
}

fn listed(cluster: &Snapshot) -> Vec<MeshWorkload> {
    status_of(cluster, "shop").mesh.unwrap().workloads
}

fn only(cluster: &Snapshot) -> String {
    let [workload] = &listed(cluster)[..] else {
        panic!("{:?}", listed(cluster));
    };
    format!("{} {}", workload.data_plane, workload.mtls)
}

fn pod(name: &str, metadata: &str, status: &str) -> String {
    let pod = object(
        "v1",
        "Pod",
        name,
        &format!("spec: {{}}, status: {{{status}}}"),
    );
    pod.replace("metadata: {", &format!("metadata: {{{metadata}"))
}

fn injector(labels: &str) -> String {
    let version = "admissionregistration.k8s.io/v1";
    object(
        version,
        "MutatingWebhookConfiguration",
        "injector",
        "webhooks: []",
    )
    .replace(
        "metadata: {",
        &format!("metadata: {{labels: {{{labels}}}, "),
    )
}

#[test]
fn labels_and_annotations_decide_the_data_plane() {
    let (on, off) = (
        "sidecar.istio.io/inject: 'true'",
        "sidecar.istio.io/inject: 'false'",
    );
    let both = format!("{INJECTED}, {AMBIENT}");
    for (of_namespace, labels, annotations, expected) in [
        (INJECTED, "", "", "Sidecar STRICT"),
        ("istio.io/rev: canary", "", "", "Sidecar STRICT"),
        (INJECTED, off, "", "None None"),
        (INJECTED, "", off, "None None"),
        (INJECTED, on, off, "Sidecar STRICT"),
        ("", on, "", "Sidecar STRICT"),
        ("", "istio.io/rev: canary", "", "Sidecar STRICT"),
        ("", "", on, "None None"),
        ("istio-injection: disabled", on, "", "None None"),
        (AMBIENT, "", "", "Ambient STRICT"),
        ("", AMBIENT, "", "Ambient STRICT"),
        (AMBIENT, "istio.io/dataplane-mode: none", "", "None None"),
        (&both, "", "", "Sidecar STRICT"),
        (&both, off, "", "Ambient STRICT"),
    ] {
        let web = deployment_with("shop/web", labels, annotations, "");
        let found = only(&shop(of_namespace, &[web]));
        assert_eq!(found, expected, "{of_namespace}; {labels}; {annotations}");
    }
}

#[test]
fn a_pod_on_the_host_s_network_never_joins() {
    for labels in [INJECTED, AMBIENT] {
        let web = deployment_with("shop/web", "", "", "hostNetwork: true");
        assert_eq!(only(&shop(labels, &[web])), "None None");
    }
}

#[test]
fn a_running_pod_has_a_sidecar_only_if_it_was_given_one() {
    let plane = |metadata| only(&shop(INJECTED, &[pod("shop/p", metadata, "")]));
    assert_eq!(plane(""), "Sidecar STRICT");
    assert_eq!(plane("uid: x, "), "None None");
    assert_eq!(
        plane("uid: x, annotations: {sidecar.istio.io/status: '{}'}, "),
        "Sidecar STRICT"
    );
}

#[test]
fn a_pod_is_a_workload_unless_it_has_ended_or_a_controller_stands_for_it() {
    let owned_by = |version, kind| {
        format!(
            "ownerReferences: [{{apiVersion: {version}, kind: {kind}, name: x, controller: true}}], "
        )
    };
    let pods = [
        pod("shop/replica", &owned_by("apps/v1", "ReplicaSet"), ""),
        pod("shop/done", "", "phase: Succeeded"),
        pod(
            "shop/foreign",
            &owned_by("db.example.com/v1", "Cluster"),
            "",
        ),
    ];
    let names = listed(&shop(INJECTED, &pods))
        .into_iter()
        .map(|own| own.name);
    assert_eq!(Vec::from_iter(names), ["pod/foreign"]);
}

#[test]
fn a_rollout_changes_no_table() {
    let version = |value: &str| {
        let containers =
            format!("image: app:{value}, env: [{{name: KEY, value: '{value}'}}], name: app");
        let annotation = format!("kubectl.kubernetes.io/restartedAt: '{value}'");
        deployment_with("shop/web", "", &annotation, "").replace("name: app", &containers)
    };
    let before = shop(INJECTED, &[version("1")]);
    assert!(!apply(&before, &version("2")).differs_from(&before));
}

#[test]
fn a_workload_is_as_weak_as_its_weakest_port() {
    let ports = "selector: {matchLabels: {app: web}}, portLevelMtls: {9090: {mode: PERMISSIVE}}";
    let excluded = "traffic.sidecar.istio.io/excludeInboundPorts: '81, 15020'";
    let cluster = shop(
        INJECTED,
        &[
            deployment("shop/api", ""),
            deployment("shop/web", ""),
            deployment_with("shop/db", "", excluded, ""),
            istio("PeerAuthentication", "shop/web", ports),
        ],
    );
    let reasons = listed(&cluster).into_iter().filter_map(|own| own.reason);
    assert_eq!(
        Vec::from_iter(reasons),
        [
            "port 81 skips the sidecar",
            "shop/web sets PERMISSIVE for port 9090"
        ]
    );
    assert_eq!(status_of(&cluster, "shop").summary.covers, "1/3 workloads");
}

#[test]
fn a_selector_sees_the_labels_that_injection_adds() {
    let spec =
        "selector: {matchLabels: {service.istio.io/canonical-name: web}}, mtls: {mode: DISABLE}";
    let objects = [
        deployment("shop/web", ""),
        istio("PeerAuthentication", "shop/web", spec),
    ];
    assert_eq!(only(&shop(INJECTED, &objects)), "Sidecar DISABLE");
}

#[test]
fn a_selector_can_single_out_one_pod_of_a_stateful_set() {
    let set = object(
        "apps/v1",
        "StatefulSet",
        "shop/db",
        "spec: {replicas: 3, template: {}}",
    );
    let spec =
        "selector: {matchLabels: {apps.kubernetes.io/pod-index: '1'}}, mtls: {mode: DISABLE}";
    let cluster = shop(
        INJECTED,
        &[set, istio("PeerAuthentication", "shop/one", spec)],
    );
    let covered = listed(&cluster)
        .into_iter()
        .map(|own| (own.name, own.covered));
    assert_eq!(
        Vec::from_iter(covered),
        [
            ("pod/db-1".into(), false),
            ("pod/db-0".into(), true),
            ("pod/db-2".into(), true)
        ]
    );
}

fn for_revision(revision: &str) -> String {
    let spec = "selector: {matchLabels: {app: web}}, mtls: {mode: DISABLE}";
    istio("PeerAuthentication", "shop/web", spec).replace(
        "metadata: {",
        &format!("metadata: {{labels: {{istio.io/rev: {revision}}}, "),
    )
}

#[test]
fn a_pod_s_own_revision_counts_where_its_namespace_names_none() {
    let objects = [
        deployment("shop/web", "istio.io/rev: canary"),
        for_revision("canary"),
    ];
    assert_eq!(only(&shop("", &objects)), "Sidecar DISABLE");
    assert_eq!(only(&shop(INJECTED, &objects)), "Sidecar STRICT");
}

#[test]
fn a_tag_stands_for_its_revision_on_a_namespace_but_not_on_a_policy() {
    let tagged = |policy| {
        let tag = injector("istio.io/tag: stable, istio.io/rev: v2");
        shop(
            "istio.io/rev: stable",
            &[deployment("shop/web", ""), tag, policy],
        )
    };
    assert_eq!(only(&tagged(for_revision("v2"))), "Sidecar DISABLE");
    assert_eq!(only(&tagged(for_revision("stable"))), "Sidecar STRICT");
    let web = listed(&tagged(String::new())).remove(0);
    assert_eq!(
        (web.revision, web.tag),
        (Some("v2".into()), Some("stable".into()))
    );
}

#[test]
fn a_revision_that_the_cluster_no_longer_has_injects_nothing() {
    let files = shop(
        "istio.io/rev: v1",
        &[deployment("shop/web", ""), injector("istio.io/rev: v2")],
    );
    assert_eq!(only(&files), "Sidecar STRICT");
    assert_eq!(only(&live(&files)), "None None");
}

#[test]
fn a_namespace_that_was_not_read_leaves_its_coverage_unknown() {
    let cluster =
        snapshot(&(peer_authentication("shop/all", "STRICT") + &deployment("shop/web", "")));
    assert_eq!(only(&cluster), "None Unknown");
    assert_eq!(status_of(&cluster, "shop").summary.covers, "Unknown");
}

#[test]
fn without_the_rights_to_read_workloads_and_tags_the_mode_is_still_ready() {
    let mut cluster = shop(INJECTED, &[deployment("shop/web", "")]);
    for kind in workloads::kinds().into_iter().chain([INJECTORS.kind()]) {
        cluster.set_state(kind, forbidden());
    }
    let status = status_of(&cluster, "shop");
    assert_eq!(status.summary.mtls.to_string(), "STRICT");
    assert_eq!((&*status.summary.covers, status.mesh), ("Unknown", None));
    assert_eq!(status.conditions[0].status, "True");
}

#[test]
fn without_istio_nothing_is_covered_or_unknown() {
    let cluster = shop(INJECTED, &[deployment("shop/web", "")]);
    let cluster = with_state(&cluster, PEER_AUTHENTICATIONS.kind(), SyncState::Absent);
    assert_eq!(status_of(&cluster, "shop").summary.covers, "-");
}

#[test]
fn the_mesh_configuration_may_be_in_snake_case() {
    let root = peer_authentication("istio-system/all", "STRICT");
    let cluster =
        snapshot(&(namespace("shop", "") + &root + &mesh_config("root_namespace: other")));
    assert_eq!(
        status_of(&cluster, "shop").summary.mtls.to_string(),
        "PERMISSIVE"
    );
}

#[test]
fn a_named_target_port_is_looked_up_in_the_workload() {
    let spec = "selector: {matchLabels: {app: web}}, portLevelMtls: {80: {mode: STRICT}}";
    let objects = [
        deployment("shop/web", ""),
        service("shop/web", "{port: 80, targetPort: http}"),
        istio("PeerAuthentication", "shop/web", spec),
    ];
    assert_eq!(
        findings_of(&shop(INJECTED, &objects), "shop"),
        ["service-port web"]
    );
}

#[test]
fn an_empty_selector_on_the_parent_undoes_strict_in_ambient_mode() {
    let ports = "selector: {matchLabels: {app: web}}, portLevelMtls: {9090: {mode: PERMISSIVE}}";
    let cluster = snapshot(
        &[
            namespace("shop", AMBIENT),
            deployment("shop/web", ""),
            istio(
                "PeerAuthentication",
                "shop/all",
                "selector: {}, mtls: {mode: STRICT}",
            ),
            istio("PeerAuthentication", "shop/web", ports),
        ]
        .concat(),
    );
    assert_eq!(
        findings_of(&cluster, "shop"),
        ["ambient-differs web", "mtls-lowered web"]
    );
    assert_eq!(only(&cluster), "Ambient Unknown");
}
