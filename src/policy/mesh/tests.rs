use serde_json::json;

use super::*;
use crate::base::Key;

/// `place spec`, one policy a line, each newer than the one before.
fn world(policies: &str, more: &str) -> Snapshot {
    let policy = |(age, line): (usize, &str)| {
        let (place, spec) = line.trim().split_once(' ').unwrap();
        let (namespace, name) = place.split_once('/').unwrap();
        let (name, revision) =
            name.split_once('@').map_or((name, String::new()), |(name, it)| (name, format!("istio.io/rev: {it}")));
        let metadata = format!(
            "{{namespace: {namespace}, name: {name}, labels: {{{revision}}}, creationTimestamp: '2024-01-01T00:00:{age:02}Z'}}"
        );
        format!(
            "apiVersion: security.istio.io/v1\nkind: PeerAuthentication\nmetadata: {metadata}\nspec: {{{spec}}}\n---\n"
        )
    };
    Snapshot::from_yaml(&(policies.lines().enumerate().map(policy).collect::<String>() + more))
}

fn labels(pairs: &[(&str, &str)]) -> Labels {
    pairs.iter().map(|(key, value)| ((*key).into(), (*value).into())).collect()
}

fn lookup(world: &Snapshot, namespace: &str, pod: &[(&str, &str)], port: Option<u16>) -> String {
    let setting = world.mesh(namespace).unwrap().resolved().unwrap().lookup(&labels(pod), port);
    format!("{} {}", setting.mode, setting.source_name().unwrap_or_default())
}

fn found(world: &Snapshot, namespace: &str) -> Vec<String> {
    let all = findings(world, world.namespace(namespace).unwrap());
    all.iter().map(|it| format!("{} {}", it.rule.id(), it.object.key.name)).collect()
}

const LAYERS: &str = "istio-system/z mtls: {mode: STRICT}
    istio-system/a mtls: {mode: DISABLE}
    istio-system/picky selector: {matchLabels: {app: web}}, mtls: {mode: DISABLE}
    shop/unset mtls: {}
    shop/web selector: {matchLabels: {app: web}}, portLevelMtls: {80: {mode: DISABLE}, 81: {}}
    shop/narrow selector: {matchLabels: {app: web, v: '2'}}, mtls: {mode: PERMISSIVE}, portLevelMtls: {82: {mode: DISABLE}}
    shop/tier selector: {matchLabels: {tier: db}}, mtls: {mode: PERMISSIVE}";

#[test]
fn the_oldest_wins_each_level_and_unset_inherits() {
    let (world, web) = (world(LAYERS, ""), [("app", "web"), ("v", "2"), ("tier", "db")]);
    assert_eq!(lookup(&world, "istio-system", &web, None), "STRICT istio-system/z");
    assert_eq!(lookup(&world, "shop", &web, Some(80)), "DISABLE shop/web");
    assert_eq!([81, 82].map(|port| lookup(&world, "shop", &web, Some(port))), ["STRICT istio-system/z"; 2]);
    assert_eq!(lookup(&world, "shop", &web[2..], Some(80)), "PERMISSIVE shop/tier");
    assert_eq!(found(&world, "istio-system"), ["shadowed a", "root-selector-ignored picky"]);
    assert_eq!(found(&world, "shop"), ["ambient-differs web", "shadowed narrow", "partly-shadowed tier"]);
}

#[test]
fn a_lookup_allocates_nothing() {
    let (world, web) = (world(LAYERS, ""), labels(&[("app", "web")]));
    let lookup =
        || assert_eq!(world.mesh("shop").unwrap().resolved().unwrap().lookup(&web, Some(80)).mode, Mode::Disable);
    assert_eq!(allocation_counter::measure(lookup).count_total, 0);
}

#[test]
fn revisions_and_discovery_selectors_hide_policies() {
    let namespaces =
        "{apiVersion: v1, kind: Namespace, metadata: {name: new, labels: {istio.io/rev: canary, mesh: 'on'}}}\n---\n";
    let policies =
        "istio-system/canary@canary mtls: {mode: DISABLE}\nistio-system/all mtls: {mode: STRICT}\nold/p mtls: {}";
    let both = world(policies, namespaces);
    assert_eq!(
        ["old", "new"].map(|it| lookup(&both, it, &[], None)),
        ["STRICT istio-system/all", "DISABLE istio-system/canary"]
    );
    assert_eq!(found(&both, "istio-system"), ["other-revision canary"]);

    let config = "{apiVersion: v1, kind: ConfigMap, metadata: {name: istio, namespace: istio-system}, data: {mesh: 'discoverySelectors: [{matchLabels: {mesh: \"on\"}}]'}}";
    let selected = world(policies, &format!("{namespaces}{config}"));
    assert_eq!(lookup(&selected, "new", &[], None), "PERMISSIVE ", "the root namespace gets no exemption");
    assert_eq!(
        (&**selected.mesh("old").unwrap(), found(&selected, "old")),
        (&Membership::Undiscovered, vec!["outside-discovery p".into()])
    );
}

#[test]
fn traps_for_clients_are_found() {
    let service = "{apiVersion: v1, kind: Service, metadata: {name: web, namespace: a}, spec: {selector: {app: web}, ports: [{port: 80, targetPort: 8080}, {port: 81}]}}";
    let ports = "portLevelMtls: {80: {mode: STRICT}, 81: {}, 8080: {}}";
    let world = world(
        &format!("a/plain mtls: {{mode: DISABLE}}\na/web selector: {{matchLabels: {{app: web}}}}, {ports}"),
        service,
    );
    assert_eq!(found(&world, "a"), ["strict-under-disable web", "service-port web"]);
}

#[test]
fn root_policies_attach_everywhere_unless_they_have_a_target() {
    let policy = |place: &str, spec: &str| {
        let (namespace, name) = place.split_once('/').unwrap();
        format!(
            "{{apiVersion: security.istio.io/v1, kind: AuthorizationPolicy, metadata: {{name: {name}, namespace: {namespace}}}, spec: {{{spec}}}}}\n---\n"
        )
    };
    let policies = [
        ("istio-system/picky", "selector: {matchLabels: {a: b}}"),
        ("istio-system/gate", "targetRef: {kind: Gateway, name: g}"),
        ("a/own", "action: DENY"),
        ("b/other", ""),
    ];
    let world = world("", &policies.map(|(place, spec)| policy(place, spec)).concat());
    let listed = attached(&world, world.namespace("a").unwrap())
        .into_iter()
        .map(|it| format!("{} {}", it.policy, it.action.unwrap()));
    assert_eq!(listed.collect::<Vec<_>>(), ["istio-system/picky ALLOW", "a/own DENY"]);
}

#[test]
fn incremental_resolution_equals_a_full_one_and_touches_only_what_it_reaches() {
    let (mut random, mut world) = (fastrand::Rng::with_seed(5), world("", ""));
    let names: Vec<String> = (0..40).map(|n| format!("n{n}")).chain(["istio-system".into()]).collect();
    world.edit(|edit| names.iter().for_each(|name| edit.imply(name)));
    for _ in 0..1500 {
        let (before, key) = (world.clone(), Key::new(random.choice(&names).unwrap(), random.usize(..8).to_string()));
        let (mode, app) = (random.choice(["UNSET", "STRICT", "DISABLE"]), random.bool().then_some("web"));
        let created = format!("2024-01-01T00:00:0{}Z", random.usize(..3));
        let mut policy = json!({"metadata": {"creationTimestamp": created}, "spec": {"mtls": {"mode": mode}, "selector": {"matchLabels": {"app": app}}}});
        let object = (random.usize(..4) > 0).then(|| Kind::PeerAuthentication.read(&key, &mut policy));
        let changed = world.edit(|edit| edit.put(Kind::PeerAuthentication, &key, object));

        let changes: Vec<_> = world.changes_since(&before, Kind::PeerAuthentication).map(|change| change.key).collect();
        assert_eq!(changes, changed.then_some(&key).into_iter().collect::<Vec<_>>());
        let resolver = Resolver::new(&world);
        for namespace in world.namespaces() {
            let (old, new) = (before.mesh(&namespace.name).unwrap(), world.mesh(&namespace.name).unwrap());
            assert_eq!(**new, resolver.resolve(namespace));
            assert_eq!(Arc::ptr_eq(old, new), old == new);
        }
    }
}
