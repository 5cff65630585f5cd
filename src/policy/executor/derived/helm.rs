//! A Flux HelmRelease.

use anyhow::Result;
use serde_json::Value;

use super::{
    Source,
    flux::{self, Progress},
    inventory::{DEFINITION, Listed},
};
use crate::{
    base::{Key, Name, field},
    crd::{
        executor::ExecutorSpec,
        method::{Method, Options, Wait},
    },
    policy::executor::marks::HELM_POLICY,
};

const NO_INVENTORY: &str = "it has no inventory, so what it applies is not known until helm-controller 1.5 or later has installed or upgraded it";

pub fn read(key: &Key, object: &Value) -> Result<Source> {
    let namespace = |path| -> Result<Option<Name>> {
        Ok(Some(field::<Name>(object, path)?).filter(|name| !name.is_empty()))
    };
    let is_server_side = is_server_side(object)?;
    let creates_namespace: bool = field(object, "spec.install.createNamespace")?;
    let options = Options {
        server_side: Some(is_server_side),
        replace: !is_server_side && field(object, "spec.upgrade.force")?,
        wait: wait(object)?,
        storage_namespace: namespace("spec.storageNamespace")?,
        create_namespace: namespace("spec.targetNamespace")?.filter(|_| creates_namespace),
        ..Options::default()
    };
    let spec = ExecutorSpec {
        method: Some(Method::Helm),
        options,
        ..ExecutorSpec::default()
    };

    let ready = flux::ready(object);
    let reason = ready["reason"].as_str().unwrap_or_default();
    let progress = match ready["status"].as_str() {
        Some("False")
            if ["InstallFailed", "UpgradeFailed", "RollbackSucceeded"].contains(&reason) =>
        {
            Progress::Failed
        }
        Some("Unknown") if object["status"]["failures"].as_u64() > Some(0) => Progress::Syncing,
        _ => Progress::Settled,
    };
    flux::source(key, object, spec, progress, spare_definition, NO_INVENTORY)
}

/// Helm never deletes what is in a chart's `crds/`.
fn spare_definition(listed: Listed) -> Listed {
    if listed.id.class.kind == DEFINITION {
        listed.with_mark(HELM_POLICY, "keep")
    } else {
        listed
    }
}

/// By default an upgrade does as the last release did, which only a Secret records. So it is known
/// only of a first release. Of the others, the way that takes more rights is assumed.
fn is_server_side(object: &Value) -> Result<bool> {
    let at_install: Option<bool> = field(object, "spec.install.serverSideApply")?;
    let is_first = object["status"]["history"][0]["version"].as_u64() <= Some(1);
    let at_upgrade = match &*field::<Name>(object, "spec.upgrade.serverSideApply")? {
        "enabled" => true,
        "disabled" => false,
        _ => is_first,
    };
    Ok(at_install != Some(false) && at_upgrade)
}

fn wait(object: &Value) -> Result<Option<Wait>> {
    let mut waits = false;
    for action in ["install", "upgrade", "rollback"] {
        waits |= !field::<bool>(object, &format!("spec.{action}.disableWait"))?;
    }
    let is_legacy = field::<Name>(object, "spec.waitStrategy.name")? == "legacy";
    Ok(waits.then_some(if is_legacy { Wait::Legacy } else { Wait::Poll }))
}
