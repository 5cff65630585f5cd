//! Open Cluster Management's ManifestWork, read as the Executor that mirrors it.

use anyhow::{Result, bail};
use serde_json::Value;

use crate::{
    base::{
        Key, Name, Read, field,
        names::{is_dns_label, is_dns_subdomain},
    },
    crd::executor::{ExecutorSpec, Orphan},
    policy::executor::identity_of,
};

/// A work's executor: its namespace, and the spec of the mirror. `None` when there is nothing to check.
#[derive(Debug, PartialEq)]
pub struct ManifestWork(pub Option<(Name, Value)>);

impl Read for ManifestWork {
    fn read(_: &Key, object: &Value) -> Result<Self> {
        if object["spec"]["executor"].is_null() {
            return Ok(Self(None));
        }
        if field::<Name>(object, "spec.executor.subject.type")? != "ServiceAccount" {
            bail!("spec.executor.subject.type: the only type is ServiceAccount");
        }
        let namespace: Name = field(object, "spec.executor.subject.serviceAccount.namespace")?;
        let name: Name = field(object, "spec.executor.subject.serviceAccount.name")?;
        if !is_dns_label(&namespace) || !is_dns_subdomain(&name) {
            bail!("spec.executor.subject.serviceAccount: give a valid namespace and name");
        }
        let (prune, orphans): (bool, Vec<Orphan>) =
            match field::<Name>(object, "spec.deleteOption.propagationPolicy")?.as_str() {
                "" | "Foreground" => (true, Vec::new()),
                "Orphan" => (false, Vec::new()),
                "SelectivelyOrphan" => (true, field(object, "spec.deleteOption.selectivelyOrphans.orphaningRules")?),
                _ => bail!("spec.deleteOption.propagationPolicy: write Foreground, Orphan or SelectivelyOrphan"),
            };
        let manifests = object["spec"]["workload"]["manifests"].as_array().into_iter().flatten().enumerate();
        let manifests = manifests
            .map(|(index, it)| {
                identity_of(it).map_err(|error| error.context(format!("spec.workload.manifests[{index}]")))
            })
            .collect::<Result<_>>()?;
        // The work agent never defaults a namespace.
        let spec = ExecutorSpec {
            service_account_name: name,
            manifests,
            prune,
            orphans,
            require_namespaces: true,
            needs: vec![],
        };
        Ok(Self(Some((namespace, serde_json::to_value(spec)?))))
    }
}
