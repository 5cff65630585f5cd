//! Open Cluster Management's ManifestWork.

use anyhow::{Context, Result, bail};
use serde_json::Value;

use super::{ActsAs, Inventory, Source};
use crate::{
    base::{
        Key, Name, field,
        json::{group_and_kind, items},
        names::{is_dns_label, is_dns_subdomain},
    },
    crd::{executor::ExecutorSpec, method::Method},
    policy::executor::identity_of,
};

pub fn read(object: &Value) -> Result<Source> {
    let mut source = Source {
        acts_as: ActsAs::WorkAgent,
        repository: None,
        spec: ExecutorSpec::default(),
        inventory: Inventory::default(),
        is_suspended: false,
        is_syncing: false,
    };
    if !object["spec"]["executor"].is_null() {
        source.acts_as = ActsAs::Account(account(object)?);
        source.spec = spec(object)?;
        source.inventory = Inventory::of_manifests(manifests(object)?);
    }
    Ok(source)
}

fn account(object: &Value) -> Result<Key> {
    if field::<Name>(object, "spec.executor.subject.type")? != "ServiceAccount" {
        bail!("spec.executor.subject.type: the only type is ServiceAccount");
    }
    let namespace: Name = field(object, "spec.executor.subject.serviceAccount.namespace")?;
    let name: Name = field(object, "spec.executor.subject.serviceAccount.name")?;
    if !is_dns_label(&namespace) || !is_dns_subdomain(&name) {
        bail!("spec.executor.subject.serviceAccount: give a valid namespace and name");
    }
    Ok(Key::new(namespace, name))
}

fn spec(object: &Value) -> Result<ExecutorSpec> {
    let mut spec = ExecutorSpec {
        method: Some(Method::Ocm),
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
    Ok(spec)
}

fn manifests(object: &Value) -> Result<Vec<Value>> {
    let statuses = items(&object["status"]["resourceStatus"]["manifests"]);
    let mut kept = Vec::new();
    for (index, manifest) in items(&object["spec"]["workload"]["manifests"])
        .iter()
        .enumerate()
    {
        let identity =
            identity_of(manifest).with_context(|| format!("spec.workload.manifests[{index}]"))?;
        if !statuses
            .get(index)
            .is_some_and(|own| is_complete(own, manifest))
        {
            kept.push(identity);
        }
    }
    Ok(kept)
}

/// The work agent neither checks nor applies such a manifest. The status may be of an earlier list.
fn is_complete(status: &Value, manifest: &Value) -> bool {
    let about = |field| status["resourceMeta"][field].as_str().unwrap_or_default();
    let mut conditions = items(&status["conditions"]).iter();
    (about("group"), about("kind")) == group_and_kind(manifest)
        && Key::new(about("namespace"), about("name")) == Key::of(manifest)
        && conditions.any(|own| own["type"] == "Complete" && own["status"] == "True")
}
