//! Kustomizations and HelmReleases.

use super::*;

const FLUX: &str = "kustomize.toolkit.fluxcd.io/v1";
const SETTINGS: &str = "inventory: {entries: [{id: shop_a__ConfigMap, v: v1}]}";

fn kustomization(spec: &str, status: &str) -> String {
    let fields = format!("spec: {{serviceAccountName: ci, {spec}}}, status: {{{status}}}");
    object(FLUX, "Kustomization", "shop/web", &fields)
}

fn release(spec: &str, status: &str) -> String {
    let source = kustomization(spec, status).replace(FLUX, "helm.toolkit.fluxcd.io/v2");
    source.replace("Kustomization", "HelmRelease")
}

#[test]
fn a_kustomization_deletes_only_if_it_is_told_to() {
    for (spec, verbs) in [
        ("prune: false", "create get patch"),
        ("prune: true", "create delete get patch"),
        ("force: true", "create delete get patch"),
        (
            "deletionPolicy: WaitForTermination",
            "create delete get patch",
        ),
    ] {
        assert_eq!(
            needs(&kustomization(spec, SETTINGS), "configmaps"),
            verbs,
            "{spec}"
        );
    }
}

#[test]
fn a_stored_object_can_opt_out_of_flux() {
    for (spec, mark, verbs) in [
        ("prune: true", "prune: Disabled", "create get patch"),
        ("prune: true", "reconcile: disabled", "get"),
        ("prune: true", "ssa: Ignore", "get"),
        ("prune: false", "force: enabled", "create delete get patch"),
    ] {
        let world =
            kustomization(spec, SETTINGS) + &marked(&format!("kustomize.toolkit.fluxcd.io/{mark}"));
        assert_eq!(needs(&world, "configmaps"), verbs, "{mark}");
    }
}

#[test]
fn a_health_check_is_of_a_deployment_unless_it_says_otherwise_and_wait_overrides_it() {
    let check = "healthChecks: [{kind: Deployment, name: db, namespace: data}]";
    let world = kustomization(check, SETTINGS);
    let asked = ["deployments", "replicasets", "pods"].map(|own| needs(&world, own));
    assert_eq!(asked, ["get", "list*", "list*"]);
    let world = kustomization(&format!("wait: true, {check}"), SETTINGS);
    assert_eq!(needs(&world, "deployments"), "");
}

#[test]
fn no_inventory_is_unknown_but_an_empty_one_is_not() {
    assert_eq!(needs(&kustomization("", ""), "pods"), "?");
    assert_eq!(needs(&release("", ""), "pods"), "?");
    assert_eq!(
        needs(&kustomization("", "inventory: {entries: []}"), "pods"),
        ""
    );
}

#[test]
fn a_malformed_id_spoils_no_other() {
    let status = SETTINGS.replace("entries: [", "entries: [{id: nonsense, v: v1}, ");
    assert_eq!(
        needs(&kustomization("", &status), "configmaps"),
        "create get patch ?"
    );
}

#[test]
fn a_failed_sync_is_unknown_and_needs_what_it_was_refused() {
    let failed = |user: &str| {
        let message = format!(
            r#"Ingress/shop/web dry-run failed (Forbidden): ingresses.networking.k8s.io "web" is forbidden: User "system:serviceaccount:{user}" cannot patch resource "ingresses" in API group "networking.k8s.io" in the namespace "shop""#
        );
        let ready = format!(
            "{{type: Ready, status: 'False', reason: ReconciliationFailed, message: '{message}'}}"
        );
        needs(
            &kustomization("", &format!("{SETTINGS}, conditions: [{ready}]")),
            "ingresses",
        )
    };
    assert_eq!([failed("shop:ci"), failed("shop:other")], ["patch ?", "?"]);
}

#[test]
fn what_an_inventory_has_and_the_repository_has_not_is_only_pruned() {
    let status =
        format!("{SETTINGS}, inforce.dev/rendered: {{manifests: [], elsewhere: [], unknowns: []}}");
    let verbs = ["prune: true", "prune: false"]
        .map(|spec| needs(&kustomization(spec, &status), "configmaps"));
    assert_eq!(verbs, ["delete get", ""]);
}

#[test]
fn a_kind_with_no_crd_at_hand_is_allowed_only_with_all_of_its_group() {
    let world = kustomization(
        "",
        "inventory: {entries: [{id: shop_a_example.com_Widget, v: v1}]}",
    );
    let with = |key| {
        needs(
            &(world.clone() + &binding(key, "cluster-admin", "system:serviceaccount:shop:ci")),
            "",
        )
    };
    assert_eq!([with("all"), with("shop/all")], ["", "?"]);
}

#[test]
fn a_huge_inventory_is_asked_about_by_kind() {
    let entries = (0..5001).map(|n| format!("{{id: shop_a{n}__ConfigMap, v: v1}},"));
    let world = kustomization(
        "",
        &format!("inventory: {{entries: [{}]}}", String::from_iter(entries)),
    );
    assert_eq!(only(&world).1.unwrap().spec().manifests.len(), 1);
    assert_eq!(needs(&world, "configmaps"), "create* get* patch*");
}

fn controller(key: &str, args: &str) -> String {
    let spec = format!("spec: {{template: {{spec: {{containers: [{{args: [{args}]}}]}}}}}}");
    object("apps/v1", "Deployment", key, &spec)
}

#[test]
fn the_default_account_is_that_of_the_real_controller() {
    let unnamed = kustomization("", SETTINGS).replace("serviceAccountName: ci, ", "");
    let with = |key, args| controller(key, args);
    let (real, feigned) = (
        "flux-system/kustomize-controller",
        "evil/kustomize-controller",
    );
    let (one, other) = (
        "--default-service-account, one",
        "--default-service-account=other",
    );
    for (controllers, expected) in [
        (with(real, one), "shop/one"),
        (with("flux-system/helm-controller", one), "AsController"),
        (with(real, "") + &with(feigned, other), "AsController"),
        (with("flux/kustomize-controller", one), "shop/one"),
        (
            with("flux/kustomize-controller", one) + &with(feigned, other),
            "Unknown",
        ),
        (with(real, "'--default-service-account=$(NAME)'"), "Unknown"),
    ] {
        assert_eq!(
            account(&(controllers.clone() + &unnamed)),
            expected,
            "{controllers}"
        );
    }
}

#[test]
fn a_controller_that_caches_health_lists_what_it_checks() {
    let gate = "--feature-gates=DisableStatusPollerCache=false";
    let world = kustomization("wait: true", SETTINGS)
        + &controller("flux-system/kustomize-controller", gate);
    assert_eq!(needs(&world, "configmaps"), "create get list* patch");
}

#[test]
fn a_release_creates_by_name_only_if_it_is_known_to_apply_server_side() {
    let upgraded = format!("{SETTINGS}, history: [{{version: 2}}]");
    for (spec, status, verbs) in [
        ("", SETTINGS, "create delete get patch"),
        (
            "install: {serverSideApply: false}",
            SETTINGS,
            "create* delete get patch",
        ),
        ("", &upgraded, "create* delete get patch"),
        (
            "upgrade: {serverSideApply: enabled}",
            &upgraded,
            "create delete get patch",
        ),
        (
            "upgrade: {force: true}",
            &upgraded,
            "create* delete get update",
        ),
    ] {
        assert_eq!(needs(&release(spec, status), "configmaps"), verbs, "{spec}");
    }
}

#[test]
fn a_release_waits_unless_every_action_says_not_to() {
    let status = "inventory: {entries: [{id: shop_a_apps_Deployment, v: v1}]}";
    let two = "install: {disableWait: true}, upgrade: {disableWait: true}";
    let three = format!("{two}, rollback: {{disableWait: true}}");
    let lists = [two, &three, "waitStrategy: {name: legacy}"]
        .map(|spec| needs(&release(spec, status), "pods"));
    assert_eq!(lists, ["list*", "", ""]);
}

#[test]
fn helm_spares_what_is_kept_and_the_crds_that_it_does_not_own() {
    let kept = release("", SETTINGS) + &marked("helm.sh/resource-policy: keep");
    assert_eq!(needs(&kept, "configmaps"), "create get patch");
    let id = "_a.example.com_apiextensions.k8s.io_CustomResourceDefinition";
    let world = release(
        "",
        &format!("inventory: {{entries: [{{id: {id}, v: v1}}]}}"),
    );
    assert_eq!(
        needs(&world, "customresourcedefinitions"),
        "create get patch"
    );
    let owned = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: a.example.com, annotations: {meta.helm.sh/release-name: web}}}";
    assert_eq!(
        needs(&(world + owned), "customresourcedefinitions"),
        "create delete get patch"
    );
}

#[test]
fn a_release_can_make_its_target_namespace() {
    let spec = "install: {createNamespace: true}";
    assert_eq!(needs(&release(spec, SETTINGS), "namespaces"), "");
    let spec = format!("{spec}, targetNamespace: data");
    assert_eq!(
        needs(&release(&spec, SETTINGS), "namespaces"),
        "create patch"
    );
}
