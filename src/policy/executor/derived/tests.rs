use super::*;
use crate::{snapshot::Snapshot, testing::*};

const FLUX: &str = "kustomize.toolkit.fluxcd.io/v1";
const ARGO: &str = "argoproj.io/v1alpha1";
const SETTINGS: &str = "inventory: {entries: [{id: shop_a__ConfigMap, v: v1}]}";
const LISTED: &str = "{version: v1, kind: ConfigMap, namespace: shop, name: a";
const IMPERSONATES: &str = "application.sync.impersonation.enabled: 'true'";
const ANYWHERE: &str = "server: '*', namespace: '*'";

fn kustomization(spec: &str, status: &str) -> String {
    let fields = format!("spec: {{serviceAccountName: ci, {spec}}}, status: {{{status}}}");
    object(FLUX, "Kustomization", "shop/web", &fields)
}

fn release(spec: &str, status: &str) -> String {
    let source = kustomization(spec, status).replace(FLUX, "helm.toolkit.fluxcd.io/v2");
    source.replace("Kustomization", "HelmRelease")
}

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

fn only(world: &str) -> (Snapshot, Result<Derived, NoExecutor>) {
    let cluster = snapshot(world);
    let manifests = crate::manifest::Files::of_text(world).manifests;
    let marks = LiveMarks::among(manifests.iter().map(|own| (&own.key, &own.value)));
    let tables = [&GITOPS[..], &[&MANIFEST_WORKS]].concat();
    let (.., derived) = all(&cluster, &tables, &marks).next().unwrap();
    (cluster, derived)
}

/// The account, or why there is none.
fn account(world: &str) -> String {
    match only(world).1 {
        Ok(derived) => derived.account.key.to_string(),
        Err(why) => format!("{why:?}").split('(').next().unwrap().into(),
    }
}

/// The verbs that an account with no rights is denied on a resource, with `*` if no name will do,
/// and `?` if something is unknown.
fn needs(world: &str, resource: &str) -> String {
    let (cluster, derived) = only(world);
    let executor = crate::policy::executor::Executor::of(&derived.unwrap());
    let status = executor.check(&cluster, &cluster.rbac);
    let denials = status.denials.iter().filter(|own| own.resource == resource);
    let mut verbs = Vec::from_iter(denials.map(|own| {
        let is_for_all = own.name.is_empty() && own.names.is_empty();
        format!("{}{}", own.verb, if is_for_all { "*" } else { "" })
    }));
    verbs.sort();
    verbs.extend((status.unknown > 0).then(|| "?".into()));
    verbs.join(" ")
}

fn marked(annotation: &str) -> String {
    let stored = object("v1", "ConfigMap", "shop/a", "data: {}");
    stored.replace(
        "metadata: {",
        &format!("metadata: {{annotations: {{{annotation}}}, "),
    )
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
    assert_eq!(needs(&synced("", ""), "pods"), "?");
    assert_eq!(
        needs(&kustomization("", "inventory: {entries: []}"), "pods"),
        ""
    );
    assert_eq!(needs(&synced("", "sync: {status: Synced}"), "pods"), "");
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
fn the_work_agent_passes_over_a_manifest_that_is_complete() {
    let subject = "{type: ServiceAccount, serviceAccount: {namespace: shop, name: ci}}";
    let job = "{apiVersion: batch/v1, kind: Job, metadata: {name: once, namespace: shop}}";
    let work = |name: &str| {
        let about = format!("{{group: batch, kind: Job, namespace: shop, name: {name}}}");
        let status =
            format!("{{resourceMeta: {about}, conditions: [{{type: Complete, status: 'True'}}]}}");
        let fields = format!(
            "spec: {{executor: {{subject: {subject}}}, workload: {{manifests: [{job}]}}}}, status: {{resourceStatus: {{manifests: [{status}]}}}}"
        );
        let world = object(
            "work.open-cluster-management.io/v1",
            "ManifestWork",
            "edge/w",
            &fields,
        );
        let mut value = crate::manifest::Files::of_text(&world)
            .manifests
            .remove(0)
            .value;
        crate::base::json::drop_nulls(&mut value);
        ocm::read(&value).unwrap().inventory.objects().len()
    };
    assert_eq!([work("once"), work("earlier")], [0, 1]);
}
