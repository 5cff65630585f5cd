//! Who can connect to the workloads of the namespaces that guardrails ask about.

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
};

use serde_json::{Value, json};

use crate::{
    base::{Gap, Name, Truth, text::join},
    guardrail::{self, GUARDRAILS},
    reach::{
        self, Access, Map, Selectors,
        listing::{EVERYONE, Listing},
    },
    snapshot::{Kind, NAMESPACES, Snapshot},
};

#[derive(Clone)]
pub struct Caller {
    /// A workload, `*` for every workload, or addresses outside the cluster.
    pub source: Name,
    pub destination: Name,
    access: Arc<Access>,
    /// Why it is not certain that anything gets through.
    pub doubt: Option<Gap>,
}

struct Destination {
    /// The kind and name of the workload, and those of the Services that select it.
    objects: Vec<(Name, Name)>,
    callers: Vec<Caller>,
}

/// By namespace.
type Destinations = Result<BTreeMap<Name, Vec<Destination>>, Gap>;

impl Caller {
    fn key(&self) -> (&str, &str) {
        (&self.destination, &self.source)
    }

    pub fn ports(&self) -> String {
        join(
            self.access.by_terms().into_iter().map(|(ports, _)| ports),
            ", ",
        )
    }

    /// Whether these callers, which are sorted, could do as much.
    pub fn is_among(&self, callers: &[Self]) -> bool {
        [&self.source, EVERYONE].into_iter().any(|source| {
            let found =
                callers.binary_search_by_key(&(self.destination.as_str(), source), Self::key);
            found.is_ok_and(|position| callers[position].access.includes(&self.access))
        })
    }
    pub fn to_json(&self) -> Value {
        let parts = Vec::from_iter(self.source.split('/'));
        let [namespace, kind, name] = match parts[..] {
            [namespace, kind, name] => [namespace, kind, name],
            [EVERYONE] => [EVERYONE; 3],
            _ => ["", "", &self.source],
        };
        json!({
            "id": self.source,
            "namespace": namespace,
            "kind": kind,
            "name": name,
            "destination": self.destination,
            "ports": self.ports(),
        })
    }
}

/// Sorted.
pub fn of(
    snapshot: &Snapshot,
    namespace: &Name,
    object: Option<&(Name, Name)>,
) -> Result<Vec<Caller>, Gap> {
    static KINDS: LazyLock<Vec<Kind>> = LazyLock::new(|| {
        [
            reach::command_inputs().kinds(),
            vec![NAMESPACES.kind(), GUARDRAILS.kind()],
        ]
        .concat()
    });
    // A caller may be anywhere, so the whole map is drawn, once for all namespaces.
    let all = snapshot.kept(&KINDS, (), || destinations(snapshot));
    let all = (*all).as_ref().map_err(Gap::clone)?;
    let mut wanted = Vec::from_iter(all.get(namespace).into_iter().flatten());
    if let Some(object @ (kind, name)) = object {
        wanted.retain(|own| own.objects.contains(object));
        if wanted.is_empty() {
            return Err(Gap::new(format_args!(
                "no pod here belongs to {kind} {name}"
            )));
        }
    }
    let mut callers = Vec::from_iter(wanted.iter().flat_map(|own| own.callers.iter().cloned()));
    callers.sort_by(|one, other| one.key().cmp(&other.key()));
    Ok(callers)
}

fn destinations(snapshot: &Snapshot) -> Destinations {
    let asking = Vec::from_iter(guardrail::all(snapshot).filter(|own| own.lists_callers()));
    let map = Map::new(snapshot, &Selectors::of(&[snapshot]));
    let mut listing = Listing::new(&map);
    let mut all: BTreeMap<Name, Vec<Destination>> = BTreeMap::new();
    for (position, node) in map.nodes.iter().enumerate() {
        let pod = node.pod();
        if !asking.iter().any(|own| own.selects(pod.namespace)) {
            continue;
        }
        let first = listing.found.connections.len();
        listing
            .of_node(position, &Access::everything())
            .map_err(Gap::new)?;
        let callers = listing.found.connections[first..].iter().map(|own| Caller {
            source: Name::new(&own.source),
            destination: Name::new(&own.destination),
            access: Arc::new(Access::clone(&own.ports)),
            doubt: match &own.allowed {
                Truth::Unknown(gap) => Some(gap.clone()),
                Truth::Yes | Truth::No => None,
            },
        });
        let services = node
            .services
            .iter()
            .map(|(key, _)| ("Service".into(), key.name.clone()));
        let mut objects = Vec::from_iter(services);
        objects.push((pod.kind.into(), pod.name.clone()));
        // A pod of a StatefulSet that selectors tell from the others.
        if let Some((set, _)) = pod
            .name
            .rsplit_once('-')
            .filter(|_| !pod.spec.ordinals.is_empty())
        {
            objects.push(("StatefulSet".into(), set.into()));
        }
        all.entry(pod.namespace.name.clone())
            .or_default()
            .push(Destination {
                objects,
                callers: callers.collect(),
            });
    }
    Ok(all)
}
