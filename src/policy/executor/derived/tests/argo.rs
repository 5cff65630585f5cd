//! Applications.

use super::*;

const ARGO: &str = "argoproj.io/v1alpha1";
const LISTED: &str = "{version: v1, kind: ConfigMap, namespace: shop, name: a";
const IMPERSONATES: &str = "application.sync.impersonation.enabled: 'true'";
const ANYWHERE: &str = "server: '*', namespace: '*'";

fn application(key: &str, spec: &str, status: &str) -> String {
    let destination = "destination: {server: 'https://kubernetes.default.svc', namespace: shop}";
    let fields = format!("spec: {{project: p, {destination}, {spec}}}, status: {{{status}}}");
    object(ARGO, "Application", key, &fields)
}

fn argo_cd(data: &str, project: &str) -> String {
    object(
        "v1",
        "ConfigMap",
        "argocd/argocd-cm",
        &format!("data: {{{data}}}"),
    ) + &object(
        ARGO,
        "AppProject",
        "argocd/p",
        &format!("spec: {{{project}}}"),
    )
}

fn choice(place: &str, account: &str) -> String {
    format!("destinationServiceAccounts: [{{{place}, defaultServiceAccount: '{account}'}}]")
}

fn synced(spec: &str, status: &str) -> String {
    argo_cd(IMPERSONATES, &choice(ANYWHERE, "ci")) + &application("argocd/web", spec, status)
}

#[test]
fn a_project_chooses_the_account() {
    let app = application("argocd/web", "", "");
    for (place, written, expected) in [
        (
            "server: 'https://*', namespace: '{sho?,x}'",
            "ci",
            "shop/ci",
        ),
        ("server: '*', namespace: '[!a-r]*'", "ops:ci", "ops/ci"),
        ("server: '*', namespace: '!blog'", "ci", "Refused"),
        ("server: 'https://edge', namespace: '*'", "ci", "Refused"),
        ("server: '[', namespace: '*'", "ci", "Refused"),
        (ANYWHERE, "c*", "Refused"),
        (ANYWHERE, " ", "Refused"),
    ] {
        let world = argo_cd(IMPERSONATES, &choice(place, written)) + &app;
        assert_eq!(account(&world), expected, "{place} {written}");
    }
    let unplaced = synced("", "").replace(", namespace: shop", "");
    assert_eq!(account(&unplaced), "argocd/ci");
}

#[test]
fn an_application_has_an_account_only_where_its_project_may_sync() {
    for (destinations, expected) in [
        ("{name: in-cluster, namespace: 'sh*'}", "shop/ci"),
        ("{server: '*', namespace: '!kube-*'}", "shop/ci"),
        ("{server: '*', namespace: blog}", "Refused"),
        ("{server: 'https://edge', namespace: '*'}", "Refused"),
        (
            "{server: '*', namespace: '*'}, {server: '*', namespace: '!shop'}",
            "Refused",
        ),
    ] {
        let project = format!("destinations: [{destinations}], {}", choice(ANYWHERE, "ci"));
        let world = argo_cd(IMPERSONATES, &project) + &application("argocd/web", "", "");
        assert_eq!(account(&world), expected, "{destinations}");
    }
}

#[test]
fn a_glob_that_cannot_be_compiled_is_malformed() {
    for glob in [
        "{a,".repeat(120) + &"}".repeat(120),
        "[a]".repeat(100_000),
        "[z-a]".into(),
    ] {
        assert!(!Pattern::glob(&glob).matches("b"));
    }
}

#[test]
fn with_no_match_argo_cd_may_fall_back_on_a_global_project_or_on_itself() {
    let app = application("argocd/web", "", "");
    let lenient = format!("{IMPERSONATES}, application.sync.impersonation.enforced: 'false'");
    assert_eq!(account(&(argo_cd(&lenient, "") + &app)), "AsController");
    let global =
        format!("{IMPERSONATES}, globalProjects: '[{{projectName: all, labelSelector: {{}}}}]'");
    let all = object(
        ARGO,
        "AppProject",
        "argocd/all",
        &format!("spec: {{{}}}", choice(ANYWHERE, "last")),
    );
    assert_eq!(account(&(argo_cd(&global, "") + &all + &app)), "shop/last");
    assert_eq!(
        account(&(argo_cd(&global, &choice(ANYWHERE, "ci")) + &all + &app)),
        "shop/ci"
    );
}

#[test]
fn an_application_elsewhere_needs_the_consent_of_the_project_and_the_controller() {
    let watching = |names| {
        let data = format!("data: {{application.namespaces: '{names}'}}");
        object("v1", "ConfigMap", "argocd/argocd-cmd-params-cm", &data)
    };
    for (sources, controller, expected) in [
        ("", String::new(), "Refused"),
        ("'team-*'", String::new(), "shop/ci"),
        ("'/^team-[ab]$/'", watching("x, team-*"), "shop/ci"),
        ("'team-*'", watching("x"), "Refused"),
    ] {
        let project = format!("sourceNamespaces: [{sources}], {}", choice(ANYWHERE, "ci"));
        let app = application("team-a/web", "", "controllerNamespace: argocd");
        assert_eq!(
            account(&(argo_cd(IMPERSONATES, &project) + &controller + &app)),
            expected,
            "{sources}"
        );
    }
}

#[test]
fn a_sync_takes_what_its_options_and_its_objects_say() {
    let prunes = "syncPolicy: {automated: {prune: true}}";
    for (spec, entry, mark, verbs) in [
        ("", "", "", "create* get patch"),
        (prunes, "", "", "create* delete get patch"),
        (
            "syncPolicy: {automated: {prune: true, enabled: false}}",
            "",
            "",
            "create* get patch",
        ),
        (prunes, "", "Prune=false", "create* get patch"),
        (prunes, "requiresPruning: true", "", "delete"),
        ("", "requiresPruning: true", "", ""),
        (
            "syncPolicy: {syncOptions: [Replace=true]}",
            "",
            "",
            "create* get update",
        ),
        ("", "", "ServerSideApply=true", "create get patch"),
        (
            "",
            "",
            "Force=true,Replace=true",
            "create* delete get update",
        ),
    ] {
        let world = synced(spec, &format!("resources: [{LISTED}, {entry}}}]"))
            + &marked(&format!("argocd.argoproj.io/sync-options: '{mark}'"));
        assert_eq!(needs(&world, "configmaps"), verbs, "{spec} {entry} {mark}");
    }
}

#[test]
fn the_finalizer_deletes_what_pruning_would_spare() {
    let finalizer =
        "metadata: {finalizers: [resources-finalizer.argocd.argoproj.io/background], name: 'web'";
    let world = synced("", &format!("resources: [{LISTED}}}]"))
        .replace("metadata: {name: 'web'", finalizer);
    let with = |option| {
        needs(
            &(world.clone() + &marked(&format!("argocd.argoproj.io/sync-options: {option}"))),
            "configmaps",
        )
    };
    assert_eq!(
        [with("Prune=false"), with("Delete=false")],
        ["create* delete get patch", "create* get patch"]
    );
}

#[test]
fn a_deleted_hook_counts_and_a_generated_name_will_not_do() {
    let hook = "{group: batch, version: v1, kind: Job, namespace: shop, name: m-5f2c1e0-presync-1760000000, hookType: PreSync}";
    let status =
        format!("resources: [{LISTED}}}], operationState: {{syncResult: {{resources: [{hook}]}}}}");
    assert_eq!(
        needs(&synced("", &status), "jobs"),
        "create* delete* get* patch* update*"
    );
}

#[test]
fn a_destination_namespace_is_created_only_if_it_is_missing() {
    let world = synced(
        "syncPolicy: {syncOptions: [CreateNamespace=true]}",
        "sync: {status: Synced}",
    );
    assert_eq!(needs(&world, "namespaces"), "create* get");
    assert_eq!(
        needs(&(world + &namespace("shop", "")), "namespaces"),
        "get"
    );
}

#[test]
fn a_role_that_is_not_stored_yet_is_unknown_unless_anything_may_be_handed_out() {
    let role =
        "{group: rbac.authorization.k8s.io, version: v1, kind: Role, namespace: shop, name: new}";
    let world = synced("", &format!("resources: [{role}]"));
    let with = |held| {
        needs(
            &(world.clone() + &binding("shop/own", held, "system:serviceaccount:shop:ci")),
            "roles",
        )
    };
    assert_eq!([with("admin"), with("cluster-admin")], ["?", ""]);
}

#[test]
fn no_resources_is_unknown_unless_it_is_synced() {
    assert_eq!(needs(&synced("", ""), "pods"), "?");
    assert_eq!(needs(&synced("", "sync: {status: Synced}"), "pods"), "");
}
