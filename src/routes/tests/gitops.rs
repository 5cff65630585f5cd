use super::*;

const KUSTOMIZATIONS: &str = "create kustomizations.kustomize.toolkit.fluxcd.io";
const APPLICATIONS: &str = "create applications.argoproj.io";

fn flux(args: &str) -> String {
    let spec = format!("{{serviceAccountName: flux, containers: [{{name: m, args: [{args}]}}]}}");
    let fields = format!("spec: {{template: {{spec: {spec}}}}}");
    object(
        "apps/v1",
        "Deployment",
        "flux-system/kustomize-controller",
        &fields,
    ) + &bind("flux", "cluster-admin", "flux-system/flux")
}

fn argo(impersonates: bool, project: &str) -> String {
    let data = format!("data: {{application.sync.impersonation.enabled: '{impersonates}'}}");
    object("v1", "ConfigMap", "argocd/argocd-cm", &data)
        + &object(
            "argoproj.io/v1alpha1",
            "AppProject",
            "argocd/p",
            &format!("spec: {{{project}}}"),
        )
        + &bind(
            "argo",
            "cluster-admin",
            "argocd/argocd-application-controller",
        )
}

fn choosing(namespace: &str) -> String {
    format!(
        "destinationServiceAccounts: [{{server: '*', namespace: '{namespace}', defaultServiceAccount: app}}]"
    )
}

#[test]
fn a_flux_object_acts_as_any_account_of_its_own_namespace() {
    let locked = flux("--default-service-account=default");
    assert!(to_secrets(&(may("u", "prod", KUSTOMIZATIONS) + &locked)).is_some());
    assert_eq!(
        to_secrets(&(may("u", "dev", KUSTOMIZATIONS) + &locked)),
        None
    );
}

#[test]
fn with_no_default_account_it_acts_as_flux_itself() {
    let expected = [
        "create kustomizations in dev: name no account, so that Flux syncs as ServiceAccount flux-system/flux",
        "do anything cluster-wide",
    ];
    let writer = may("u", "dev", KUSTOMIZATIONS);
    assert_eq!(to_admin(&(writer.clone() + &flux(""))).unwrap(), expected);
    assert_eq!(
        to_admin(&(writer + &flux("--watch-all-namespaces=false"))),
        None
    );
}

#[test]
fn where_flux_is_not_installed_its_objects_give_nothing() {
    let world = world(&may("u", "prod", KUSTOMIZATIONS));
    let without = with_state(
        &world,
        derived::KUSTOMIZATIONS.kind(),
        crate::base::SyncState::Absent,
    );
    assert_eq!(route(&without, &reading_secrets(), "prod"), None);
}

#[test]
fn whoever_edits_a_repository_acts_as_what_syncs_from_it() {
    let spec = "spec: {serviceAccountName: app, sourceRef: {kind: GitRepository, name: r, namespace: dev}}";
    let sync = object(
        "kustomize.toolkit.fluxcd.io/v1",
        "Kustomization",
        "prod/k",
        spec,
    );
    let editing = |name| {
        may(
            "u",
            "dev",
            &format!("patch gitrepositories.source.toolkit.fluxcd.io {name}"),
        )
    };
    assert!(to_secrets(&(editing("r") + &sync)).is_some());
    assert_eq!(to_secrets(&(editing("other") + &sync)), None);
    let has_route = |verbs| {
        let rules = format!("{verbs} gitrepositories.source.toolkit.fluxcd.io");
        to_secrets(&(may("u", "dev", &rules) + &sync)).is_some()
    };
    assert_eq!(
        [
            "create,delete",
            "create,deletecollection",
            "create",
            "delete"
        ]
        .map(has_route),
        [true, true, false, false]
    );
}

#[test]
fn an_account_that_is_lent_has_the_rights_of_its_namespace_s_group() {
    let spec = "spec: {serviceAccountName: ci, sourceRef: {kind: GitRepository, name: r, namespace: open}}";
    let sync = object(
        "kustomize.toolkit.fluxcd.io/v1",
        "Kustomization",
        "dev/k",
        spec,
    );
    let repositories = "patch gitrepositories.source.toolkit.fluxcd.io";
    let loans = [
        ("dev", sync + &may("u", "open", repositories)),
        (
            "dev",
            argo(true, &choosing("dev")) + &may("u", "argocd", APPLICATIONS),
        ),
        ("flux-system", may("u", "open", KUSTOMIZATIONS)),
    ];
    let has_route = |(home, loan): &(&str, String)| {
        [home, "other"].map(|home| {
            let group = format!("@system:serviceaccounts:{home}");
            to_secrets(&(may(&group, "prod", "get secrets") + loan)).is_some()
        })
    };
    assert_eq!(loans.each_ref().map(has_route), [[true, false]; 3]);
}

#[test]
fn an_application_acts_as_argo_cd_unless_that_impersonates() {
    let writer = may("u", "argocd", APPLICATIONS);
    assert!(to_admin(&(argo(false, "") + &writer)).is_some());
    assert_eq!(to_admin(&(argo(true, "") + &writer)), None);
}

#[test]
fn an_application_acts_as_the_accounts_that_projects_choose() {
    let writer = may("u", "argocd", APPLICATIONS);
    assert!(to_secrets(&(argo(true, &choosing("pr*")) + &writer)).is_some());
    assert_eq!(to_secrets(&(argo(true, &choosing("dev")) + &writer)), None);
    let of_projects = writer + &may("u", "argocd", "patch appprojects.argoproj.io");
    assert!(to_secrets(&(argo(true, &choosing("dev")) + &of_projects)).is_some());
}

#[test]
fn an_application_elsewhere_needs_its_project_s_consent() {
    let has_route = |sources| {
        let project = format!("{}, sourceNamespaces: [{sources}]", choosing("prod"));
        to_secrets(&(argo(true, &project) + &may("u", "dev", APPLICATIONS))).is_some()
    };
    assert_eq!(
        ["dev", "d*", "open", ""].map(has_route),
        [true, true, false, false]
    );
}
