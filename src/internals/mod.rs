//! What the benchmarks must measure in process. It is no part of the API.

use std::{collections::BTreeMap, path::PathBuf};

use serde_json::json;

use crate::{
    base::Key,
    manifest::Files,
    model::istio::Mode,
    policy::mesh::Resolver,
    snapshot::{Kind, Settings, Snapshot},
    yaml::Detail,
};

/// A mesh-wide policy, and three workload policies in each of the namespaces `n0`, `n1` and so on.
pub struct Mesh(Snapshot);

impl Mesh {
    /// Builds the mesh.
    pub fn new(namespaces: usize) -> Self {
        let mut snapshot = Snapshot::offline(Settings::default(), false);
        snapshot.edit(|edit| {
            let mut put = |key: Key, spec| {
                edit.put(
                    Kind::PeerAuthentication,
                    &key,
                    Some(Kind::PeerAuthentication.read(&key, &mut json!({"spec": spec}))),
                );
                edit.imply(&key.namespace);
            };
            put(Key::new("istio-system", "mesh"), json!({"mtls": {"mode": "STRICT"}}));
            for (namespace, app) in
                (0..namespaces).flat_map(|namespace| ["api", "db", "web"].map(|app| (namespace, app)))
            {
                put(
                    Key::new(format!("n{namespace}"), app),
                    json!({"selector": {"matchLabels": {"app": app}}, "portLevelMtls": {"80": {"mode": "DISABLE"}}}),
                );
            }
        });
        Self(snapshot)
    }

    /// Whether the port is STRICT, from the index.
    pub fn lookup(&self, namespace: &str, labels: &BTreeMap<String, String>, port: u16) -> Option<bool> {
        Some(self.0.mesh(namespace)?.resolved()?.lookup(labels, Some(port)).mode == Mode::Strict)
    }

    /// The same, resolved afresh from the policies.
    pub fn resolve(&self, namespace: &str, labels: &BTreeMap<String, String>, port: u16) -> Option<bool> {
        Some(
            Resolver::new(&self.0).resolve(self.0.namespace(namespace)?).resolved()?.lookup(labels, Some(port)).mode
                == Mode::Strict,
        )
    }
}

/// Parses a file and does nothing else, not even free it. Returns the number of objects.
pub fn parse(path: PathBuf) -> anyhow::Result<usize> {
    Ok(Files::read(&[path], Detail::Objects)?.manifests.leak().len())
}
