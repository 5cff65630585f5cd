//! Random clusters, with objects of every kind that a status is computed from.

use std::sync::Arc;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::{
    base::{Key, SyncState},
    catalog::Catalog,
    model::Settings,
    report::status,
    snapshot::{Authority, Kind, NAMESPACES, Snapshot},
    source::kinds,
    yaml::parse_embedded,
};

/// Those with a meaning of their own, and two plain ones.
pub const NAMESPACE_NAMES: [&str; 5] = ["istio-system", "kube-system", "kyverno", "shop", "web"];
const NAMES: [&str; 2] = ["a", "b"];

/// For each resource, its objects: `<x|y>` stands for either, and `$NS` for any namespace.
const TEMPLATES: &str = include_str!("templates.yaml");

#[derive(Clone, Debug)]
pub struct Object {
    pub kind: Kind,
    pub key: Key,
    pub value: Value,
}

impl Object {
    pub fn random(kind: Kind, random: &mut Rng) -> Self {
        let namespace = random.choice(NAMESPACE_NAMES).unwrap();
        let name = random.choice(NAMES).unwrap();
        let key = match kind.pinned(&Settings::default()) {
            Some(key) => key,
            None if kind == NAMESPACES.kind() => Key::cluster(namespace),
            None if kind.is_namespaced() => Key::new(namespace, name),
            None => Key::cluster(name),
        };
        Self::named(kind, key, random)
    }

    fn named(kind: Kind, mut key: Key, random: &mut Rng) -> Self {
        let text = fill_in(&template(kind), random);
        let mut value = parse_embedded(&text).unwrap_or_else(|error| panic!("{error}: {text}"));
        // Some objects matter only in their controller's namespace.
        if let Some(namespace) = value["metadata"]["namespace"].as_str() {
            key.namespace = namespace.into();
        }
        value["apiVersion"] = json!(format!("{}/v1", kind.group()));
        value["kind"] = json!(kind.name());
        value["metadata"]["name"] = json!(key.name);
        value["metadata"]["namespace"] = json!((!key.is_cluster()).then_some(&key.namespace));
        Self { kind, key, value }
    }

    /// Stores it in every table that reads its resource, as a watch would.
    pub fn put(&self, snapshot: &mut Snapshot) {
        for kind in readers(self.kind) {
            let entry = kind.read(&self.key, &mut self.value.clone());
            assert_eq!(entry.why_unreadable(), None, "{self:?}");
            snapshot.put(entry);
        }
    }
}

/// The tables that read the same objects as this one.
pub fn readers(kind: Kind) -> Vec<Kind> {
    let settings = Settings::default();
    let is_same = |other: &Kind| {
        (other.plural(), other.group()) == (kind.plural(), kind.group())
            && other.pinned(&settings) == kind.pinned(&settings)
    };
    kinds::watched().iter().copied().filter(is_same).collect()
}

fn template(kind: Kind) -> String {
    static PARSED: std::sync::LazyLock<Value> =
        std::sync::LazyLock::new(|| parse_embedded(TEMPLATES).unwrap());
    let name = match kind.pinned(&Settings::default()) {
        Some(key) => format!("{}/{}", kind.resource(), key.name),
        None => kind.resource(),
    };
    PARSED[&name]
        .as_str()
        .unwrap_or_else(|| panic!("add {name} to templates.yaml"))
        .to_owned()
}

pub fn fill_in(template: &str, random: &mut Rng) -> String {
    let mut text = template.replace("$NS", &format!("<{}>", NAMESPACE_NAMES.join("|")));
    // The last choice to open has none inside it.
    while let Some(open) = text.rfind('<') {
        let close = open + text[open..].find('>').unwrap();
        let chosen = random
            .choice(text[open + 1..close].split('|').collect::<Vec<_>>())
            .unwrap()
            .to_owned();
        text.replace_range(open..=close, &chosen);
    }
    text
}

/// Every namespace, and of each other kind a few objects or none.
pub fn objects(random: &mut Rng) -> Vec<Object> {
    let mut objects: Vec<Object> = Vec::new();
    for name in NAMESPACE_NAMES {
        objects.push(Object::named(NAMESPACES.kind(), Key::cluster(name), random));
    }
    for &kind in status::kinds(Authority::LocalRbac) {
        let most = if kind.is_namespaced() { 4 } else { 2 };
        let readers = readers(kind);
        for _ in 0..random.usize(..=most) {
            let object = Object::random(kind, random);
            objects.retain(|other| other.key != object.key || !readers.contains(&other.kind));
            objects.push(object);
        }
    }
    objects
}

/// A cluster's, in which lint checks Kyverno's permissions too, or that of files. Nothing is
/// fetched yet.
pub fn empty(random: &mut Rng) -> Snapshot {
    let documents = random.bool().then(Default::default);
    let catalog = Catalog {
        documents,
        ..Catalog::clone(&kinds::offline_catalog())
    };
    Snapshot::new(Settings::default(), Arc::new(catalog))
}

pub fn filled(mut snapshot: Snapshot, objects: &[Object]) -> Snapshot {
    for &kind in kinds::watched() {
        snapshot.set_state(kind, SyncState::Live);
    }
    for object in objects {
        object.put(&mut snapshot);
    }
    snapshot
}
