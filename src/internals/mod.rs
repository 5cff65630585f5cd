//! What the benchmarks must measure in process. It is no part of the API.

use std::{collections::BTreeMap, path::PathBuf};

use serde_json::{Value, json};

use crate::{
    base::{Key, Name},
    crd::effective_policy::Mode,
    model::Settings,
    policy::mesh::{PEER_AUTHENTICATIONS, Resolved, Resolver},
    snapshot::Snapshot,
    source::{files::read_plain, kinds},
};

/// A mesh-wide policy, and three workload policies in each of the namespaces `n0`, `n1` and so on.
pub struct Mesh {
    snapshot: &'static Snapshot,
    resolved: foldhash::HashMap<Name, Resolved<'static>>,
}

impl Mesh {
    /// Builds the mesh, which is never freed.
    pub fn new(namespaces: usize) -> Self {
        let mut snapshot = Snapshot::new(Settings::default(), kinds::offline_catalog());
        add_policy(
            &mut snapshot,
            &Key::new("istio-system", "mesh"),
            json!({"mtls": {"mode": "STRICT"}}),
        );
        for namespace in 0..namespaces {
            for app in ["api", "db", "web"] {
                let spec = json!({"selector": {"matchLabels": {"app": app}}, "portLevelMtls": {"80": {"mode": "DISABLE"}}});
                add_policy(&mut snapshot, &Key::new(format!("n{namespace}"), app), spec);
            }
        }
        let snapshot = &*Box::leak(Box::new(snapshot));
        let resolved = snapshot.namespaces().map(|namespace| {
            (
                namespace.name.clone(),
                Resolver::new(snapshot, namespace).resolve(),
            )
        });
        Self {
            snapshot,
            resolved: resolved.collect(),
        }
    }

    /// Whether the port is STRICT, in a namespace that is already resolved.
    pub fn lookup(
        &self,
        namespace: &str,
        labels: &BTreeMap<String, String>,
        port: u16,
    ) -> Option<bool> {
        Some(
            self.resolved
                .get(namespace)?
                .lookup(labels, Some(port))
                .mode
                == Mode::Strict,
        )
    }

    /// The same, resolved afresh from the policies.
    pub fn resolve(
        &self,
        namespace: &str,
        labels: &BTreeMap<String, String>,
        port: u16,
    ) -> Option<bool> {
        let resolved = Resolver::new(self.snapshot, self.snapshot.namespace(namespace)?).resolve();
        Some(resolved.lookup(labels, Some(port)).mode == Mode::Strict)
    }
}

fn add_policy(snapshot: &mut Snapshot, key: &Key, spec: Value) {
    snapshot.put(
        PEER_AUTHENTICATIONS
            .kind()
            .read(key, &mut json!({"spec": spec})),
    );
    snapshot.imply(&key.namespace);
}

/// Parses a file and does nothing else, not even free it. Returns the number of objects.
pub fn parse(path: PathBuf) -> anyhow::Result<usize> {
    Ok(read_plain(&path)?.manifests.leak().len())
}
