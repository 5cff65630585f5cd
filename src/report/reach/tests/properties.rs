//! The shortcuts of a listing and of a diff, against judging every pair on its own.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::*;
use crate::{
    model::port::{Port, Protocol},
    reach::{Access, End, Map, Selectors, link},
    report::diff::{self, Category, Sides},
    testing::random::fill_in,
};

const NAMESPACE: &str = "<||istio-injection: enabled,|istio.io/dataplane-mode: ambient,> <||istio.io/use-waypoint: w,> env: <prod|dev>";
const PEER: &str = "{<podSelector: {matchLabels: {tier: <front|back>}}|podSelector: {}|namespaceSelector: {}|\
    namespaceSelector: {matchLabels: {env: prod}}, podSelector: {<|matchLabels: {app: <a|b>}>}|\
    podSelector: {matchExpressions: [{key: tier, operator: NotIn, values: [back]}]}|\
    ipBlock: {cidr: <0.0.0.0/0|10.0.0.0/31|10.0.0.2/32|203.0.113.0/24>}>}";
const PORTS: &str =
    "<||{port: http}|{port: 15008}|{port: 53, protocol: UDP}|{port: 8000, endPort: 9000}>";
const SOURCE: &str = "<principals|principals|notPrincipals>: ['<cluster.local/ns/$NS/sa/<a|b|*>|*/sa/a|*>']|\
    <namespaces|notNamespaces>: ['<$NS|*e*>']|serviceAccounts: [<a|$NS/b>]|ipBlocks: [10.0.0.0/31]";
const OTHER: &str = "<{apiVersion: cilium.io/v2, kind: CiliumNetworkPolicy, spec: {<ingress|egress>: []}|\
    {apiVersion: networking.istio.io/v1, kind: DestinationRule, spec: {host: '*.local', <|workloadSelector: {matchLabels: {app: b}},> trafficPolicy: {tls: {}}}>, \
    metadata: {name: o, namespace: $NS}}\n---\n";

fn policy(name: &str) -> String {
    let key = format!("$NS/{name}");
    let pods = "<|matchLabels: {tier: <front|back>}>";
    let rule = |peers| format!("<|{{{peers}: [<|{PEER}|{PEER}, {PEER}>], ports: [{PORTS}]}}>");
    let network = format!(
        "podSelector: {{{pods}}}, policyTypes: [<Ingress|Egress|Ingress, Egress>], ingress: [{}], egress: [{}]",
        rule("from"),
        rule("to")
    );
    let operation = "<|, to: [{operation: {<ports: ['8080']|methods: [GET]>}}]>";
    let mesh = format!(
        "action: <ALLOW|DENY>, selector: {{{pods}}}, rules: [<|{{from: [{{source: {{<{SOURCE}>}}}}]{operation}}}>]"
    );
    let network = network_policy(&key, &network);
    let mesh = istio("AuthorizationPolicy", &key, &mesh);
    let mtls = peer_authentication(&key, "<STRICT|STRICT|DISABLE>");
    format!("<{network}|{network}|{mesh}|{mesh}|{mtls}>")
}

/// Each object of a cluster, as a template.
fn templates() -> Vec<String> {
    let mut templates = vec![format!("<|||{OTHER}>")];
    for (number, name) in ["istio-system", "shop", "web"].into_iter().enumerate() {
        templates.push(format!("<{0}|{0}|{0}|{0}|>", namespace(name, NAMESPACE)));
        for app in ["a", "b", "c"] {
            let key = format!("{name}/{app}");
            templates.push(deployment_with(
                &key,
                "tier: <front|back>",
                "",
                "<|||||||||hostNetwork: true>",
            ));
        }
        templates.push(service(
            &format!("{name}/a"),
            "{name: <http|tcp|any>, port: 80, targetPort: 8080}",
        ));
        templates.push(object(
            "v1",
            "Pod",
            &format!("{name}/p"),
            &format!("status: {{podIP: 10.0.0.{number}}}"),
        ));
    }
    templates.extend((0..7).map(|number| policy(&format!("p{number}"))));
    templates
}

fn objects(random: &mut Rng) -> Vec<String> {
    let fill = |own: &String| fill_in(&own.replace("$NS", "<istio-system|shop|web>"), random);
    templates().iter().map(fill).collect()
}

fn pairs<'a>(map: &'a Map<'a>) -> impl Iterator<Item = (End<'a>, End<'a>)> {
    let all = map
        .nodes
        .iter()
        .flat_map(|from| map.nodes.iter().map(move |to| (from, to)));
    all.filter(|(from, to)| from.key() != to.key())
        .map(|(from, to)| (End::Node(from), End::Node(to)))
}

/// A reason may name whichever member of a crowd spoke for it.
fn terms(access: &Access) -> Vec<String> {
    let ports = [1, 53, 80, 7999, 8000, 8080, 8081, 9001, 15008, 65535];
    let at = |protocol, number| {
        let mut spans = access.0.iter();
        let span = spans.find(|own| own.protocol == protocol && own.ports.contains(&number))?;
        Some(format!(
            "{number}/{protocol} {:?} {:?}",
            span.allowed.known(),
            span.conditions
        ))
    };
    Protocol::ALL
        .iter()
        .flat_map(|&own| ports.map(|number| at(own, number)))
        .flatten()
        .collect()
}

#[test]
fn a_listing_has_what_judging_each_pair_gives() {
    let mut random = Rng::with_seed(21);
    let (mut open, mut shut, mut starred) = (0, 0, 0);
    for _ in 0..150 {
        let manifests = objects(&mut random).concat();
        let snapshot = read(&manifests);
        let listed = who_can_reach(&snapshot, &Destinations::All, Filter::default())
            .unwrap()
            .connections;
        let map = Map::new(&snapshot, &Selectors::default());
        for (from, to) in pairs(&map) {
            let (source, destination) = (from.to_string(), to.to_string());
            let row = |name: &str| {
                listed
                    .iter()
                    .find(|own| *own.source == *name && *own.destination == destination)
            };
            let found = row(&source).or(row(EVERYONE)).map(|own| terms(&own.ports));
            let expected = terms(&link(from, to).access(&to.node().unwrap().ports_of_note()));
            assert_eq!(
                found.unwrap_or_default(),
                expected,
                "{source} to {destination}\n{manifests}"
            );
            *(if expected.is_empty() {
                &mut shut
            } else {
                &mut open
            }) += 1;
        }
        starred += listed.iter().filter(|own| &*own.source == EVERYONE).count();
    }
    assert!(
        open > 2000 && shut > 2000 && starred > 100,
        "{open} {shut} {starred}"
    );
}

#[test]
fn a_stretch_of_ports_fares_as_each_port_of_it_does() {
    let mut random = Rng::with_seed(22);
    for _ in 0..30 {
        let manifests = objects(&mut random).concat();
        let snapshot = read(&manifests);
        let map = Map::new(&snapshot, &Selectors::default());
        for (from, to) in pairs(&map) {
            let link = link(from, to);
            let access = link.access(&Access::everything());
            for number in [2, 53, 80, 8000, 8079, 8080, 9000, 9001, 15008, 65535] {
                let mut spans = access.0.iter().filter(|own| own.protocol == Protocol::Tcp);
                let span = spans.find(|own| own.ports.contains(&number));
                let found = span.map_or(Some(false), |own| own.allowed.known());
                let expected = link.at(Port::tcp(number)).allowed.known();
                assert_eq!(found, expected, "{from} to {to} on {number}\n{manifests}");
            }
        }
    }
}

#[test]
fn a_diff_names_each_pair_that_opens_or_closes_and_none_that_stays() {
    let mut random = Rng::with_seed(23);
    let mut changed = 0;
    for _ in 0..120 {
        let old = objects(&mut random);
        let mut new = old.clone();
        for (position, other) in objects(&mut random).into_iter().enumerate() {
            if random.usize(..12) == 0 {
                new[position] = other;
            }
        }
        let sides = [old.concat(), new.concat()];
        let [before, after] = sides.each_ref().map(|manifests| snapshot(manifests));
        let nothing = Default::default();
        let objects = Sides::new(&nothing, |_| false, std::iter::empty());
        let changes = diff::between(&before, &after, &objects, NOW)
            .changes
            .into_iter();
        let named = BTreeSet::from_iter(
            changes
                .filter(|own| own.category == Category::Connection)
                .map(|own| own.subject),
        );
        let tcp = Access::of([(Protocol::Tcp, 1..=u16::MAX)]);
        let maps = [&before, &after].map(|side| Map::new(side, &Selectors::default()));
        for (old, new) in pairs(&maps[0]).zip(pairs(&maps[1])) {
            let subject = format!("{} -> {}", new.0, new.1);
            let [whole_old, whole_new] =
                [old, new].map(|(from, to)| link(from, to).access(&Access::everything()));
            let [old, new] = [old, new].map(|(from, to)| link(from, to).access(&tcp));
            let is_named = named.contains(&subject);
            assert!(
                is_named || old.to_string() == new.to_string(),
                "{subject} is missing\n{}\n\n{}",
                sides[0],
                sides[1]
            );
            assert!(
                !is_named || whole_old != whole_new,
                "{subject} is the same\n{}\n\n{}",
                sides[0],
                sides[1]
            );
            changed += usize::from(is_named);
        }
    }
    assert!(changed > 500, "{changed}");
}
