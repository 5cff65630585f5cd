use super::*;
use crate::testing::*;

const RBAC_VERSION: &str = "rbac.authorization.k8s.io/v1";

fn checked(world: &str) -> (Snapshot, Executors) {
    let cluster = snapshot(world);
    let jobs = Jobs::of(&cluster, &LiveMarks::default(), &Scope::All);
    let result = jobs.check(&cluster, &cluster.rbac);
    (cluster, result)
}

fn granted(subject: &str, role: &str, rule: &str) -> String {
    let rules = format!("rules: [{{verbs: [get], {rule}}}]");
    let body = format!("roleRef: {{{role}}}, subjects: [{{{subject}}}]");
    object(RBAC_VERSION, "Role", "shop/reader", &rules)
        + &object(RBAC_VERSION, "RoleBinding", "shop/b", &body)
}

#[test]
fn what_was_probably_meant_is_pointed_at() {
    let (account, role, pods) = (
        "kind: ServiceAccount, name: deployer",
        "kind: Role, name: reader",
        "apiGroups: [''], resources: [pods]",
    );
    for (subject, role, rule, hint) in [
        (
            "kind: ServiceAccount, name: deploer",
            role,
            pods,
            "names ServiceAccount shop/deploer, and not",
        ),
        (
            "kind: ServiceAccount, name: deployer, namespace: shp",
            role,
            pods,
            "names ServiceAccount shp/deployer",
        ),
        (
            "kind: User, name: deployer",
            role,
            pods,
            "names User deployer",
        ),
        (
            "kind: Group, name: 'system:serviceaccount:shop'",
            role,
            pods,
            "names Group",
        ),
        (
            account,
            "kind: Role, name: raeder",
            pods,
            "does not exist; did you mean reader?",
        ),
        (
            account,
            "kind: Role, name: view",
            pods,
            "did you mean ClusterRole view?",
        ),
        (
            account,
            role,
            "apiGroups: [''], resources: [pod]",
            "names the resource pod,",
        ),
        (
            account,
            role,
            "apiGroups: [core], resources: [pods]",
            "in the API group \"core\"",
        ),
        (
            account,
            role,
            "apiGroups: [''], resources: [pods], resourceNames: [a]",
            "only by other names",
        ),
        ("kind: ServiceAccount, name: monitor", role, pods, ""),
        (account, role, "apiGroups: [''], resources: [nodes]", ""),
    ] {
        let job = executor("shop/job", NEEDS_PODS).replace("Name: ci", "Name: deployer");
        let (_, result) = checked(&(job + &granted(subject, role, rule)));
        let hints = Vec::from_iter(&result.executors[0].near_misses);
        let is_right = match hints[..] {
            [] => hint.is_empty(),
            [only] => !hint.is_empty() && only.contains(hint),
            _ => false,
        };
        assert!(is_right, "{subject}; {role}; {rule}: {hints:?}");
    }
}

fn fixed(spec: &str) -> String {
    let (cluster, result) = checked(&executor("shop/job", spec));
    let manifests = fix(&result.executors, &cluster.rbac).manifests;
    let objects = manifests.iter().map(|own| serde_json::json!(own.object));
    objects.map(|own| format!("{own}\n---\n")).collect()
}

#[test]
fn a_fix_turns_each_method_green_and_goes_by_name() {
    let manifests = ["a", "b"]
        .map(|name| format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}}}"));
    for method in [
        "apply",
        "server-side",
        "replace",
        "flux",
        "helm",
        "argocd",
        "ocm",
    ] {
        let spec = format!(
            "method: {method}, prune: true, manifests: [{}]",
            manifests.join(", ")
        );
        let fix = fixed(&spec);
        let verdict = |spec: &str| {
            checked(&(executor("shop/job", spec) + &fix))
                .1
                .verdict(&Gaps::new())
        };
        assert_eq!(verdict(&spec), Truth::Yes, "{method}");
        assert_eq!(
            verdict(&spec.replace("name: b", "name: c")),
            Truth::No,
            "{method}"
        );
    }
}

#[test]
fn a_fix_grants_no_escalation_even_if_it_is_asked_for() {
    let needs = "needs: [{group: rbac.authorization.k8s.io, resource: roles, verbs: [escalate, bind, '*']}, {resource: users, verbs: [impersonate]}, {resource: '*', verbs: [get]}]";
    assert_eq!(fixed(needs), "");
}

#[test]
fn a_denial_stands_whatever_else_could_not_be_read() {
    let more = Gaps::from([Gap::new("unlisted")]);
    let verdict = |world: &str| checked(world).1.verdict(&more).known();
    assert_eq!(
        [verdict(&executor("shop/job", NEEDS_PODS)), verdict("")],
        [Some(false), None]
    );
}

#[test]
fn a_stored_executor_gives_way_to_its_source() {
    let stored = executor("shop/kustomization-web", NEEDS_PODS).replace(
        "metadata: {",
        "metadata: {annotations: {inforce.dev/source: Kustomization/shop/web}, ",
    );
    let fields = "spec: {serviceAccountName: ci}, status: {inventory: {entries: []}}";
    let source = object(
        "kustomize.toolkit.fluxcd.io/v1",
        "Kustomization",
        "shop/web",
        fields,
    );
    let verdicts = |world: &str| {
        Vec::from_iter(
            checked(world)
                .1
                .executors
                .into_iter()
                .map(|own| own.authorized),
        )
    };
    assert_eq!(verdicts(&stored), [Truth::No]);
    assert_eq!(verdicts(&(stored + &source)), [Truth::Yes]);
}

#[test]
fn an_application_that_is_refused_an_account_fails_the_verdict() {
    let argo = |kind, key, fields| object("argoproj.io/v1alpha1", kind, key, fields);
    let world = argo("AppProject", "argocd/p", "spec: {}")
        + &argo(
            "Application",
            "argocd/web",
            "spec: {project: p, destination: {name: in-cluster}}",
        );
    let verdict = |impersonates: bool| {
        let data = format!("data: {{application.sync.impersonation.enabled: '{impersonates}'}}");
        let config = object("v1", "ConfigMap", "argocd/argocd-cm", &data);
        checked(&(config + &world)).1.verdict(&Gaps::new())
    };
    assert_eq!([verdict(true), verdict(false)], [Truth::No, Truth::Yes]);
}
