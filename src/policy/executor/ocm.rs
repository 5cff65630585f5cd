//! Open Cluster Management's ManifestWork, read as the Executor that mirrors it.

use anyhow::{Context, Result, bail};
use serde_json::Value;

use super::identity_of;
use crate::{
    base::{
        Key, Name, Read, field,
        json::items,
        names::{is_dns_label, is_dns_subdomain},
    },
    crd::executor::ExecutorSpec,
    snapshot::Table,
};

pub static MANIFEST_WORKS: Table<ManifestWork> = Table::namespaced(
    "work.open-cluster-management.io",
    "ManifestWork",
    "manifestworks",
);

#[derive(Debug, PartialEq)]
pub enum ManifestWork {
    /// The work agent applies it with its own rights, so there is nothing to check.
    WithoutExecutor,
    WithExecutor {
        namespace: Name,
        spec: ExecutorSpec,
    },
}

impl Read for ManifestWork {
    fn read(_: &Key, object: &Value) -> Result<Self> {
        if object["spec"]["executor"].is_null() {
            return Ok(Self::WithoutExecutor);
        }
        if field::<Name>(object, "spec.executor.subject.type")? != "ServiceAccount" {
            bail!("spec.executor.subject.type: the only type is ServiceAccount");
        }
        let namespace: Name = field(object, "spec.executor.subject.serviceAccount.namespace")?;
        let name: Name = field(object, "spec.executor.subject.serviceAccount.name")?;
        if !is_dns_label(&namespace) || !is_dns_subdomain(&name) {
            bail!("spec.executor.subject.serviceAccount: give a valid namespace and name");
        }
        // The work agent never defaults a namespace.
        let mut spec = ExecutorSpec {
            service_account_name: name,
            require_namespaces: true,
            ..ExecutorSpec::default()
        };
        match field::<Name>(object, "spec.deleteOption.propagationPolicy")?.as_str() {
            "" | "Foreground" => spec.prune = true,
            "Orphan" => {}
            "SelectivelyOrphan" => {
                spec.prune = true;
                spec.orphans = field(
                    object,
                    "spec.deleteOption.selectivelyOrphans.orphaningRules",
                )?;
            }
            _ => bail!(
                "spec.deleteOption.propagationPolicy: write Foreground, Orphan or SelectivelyOrphan"
            ),
        }
        for (index, manifest) in items(&object["spec"]["workload"]["manifests"])
            .iter()
            .enumerate()
        {
            spec.manifests.push(
                identity_of(manifest)
                    .with_context(|| format!("spec.workload.manifests[{index}]"))?,
            );
        }
        Ok(Self::WithExecutor { namespace, spec })
    }
}
