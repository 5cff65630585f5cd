//! The Executor that keeps watching the rights to apply some manifests.

use anyhow::{Context, Result};

use crate::{
    base::Key,
    crd::{API_VERSION, Object, WithSpec, executor::ExecutorSpec},
    manifest::Manifest,
    policy::executor::{deployer::Deployer, identity_of},
    rbac::Identity,
};

pub fn executor_for(
    who: &Identity,
    deployer: Deployer,
    manifests: &[Manifest],
) -> Result<Object<WithSpec<ExecutorSpec>>> {
    let account = who.account().context(
        "an Executor watches a service account; give --as system:serviceaccount:NS:NAME",
    )?;
    let mut spec = ExecutorSpec {
        service_account_name: account.name.clone(),
        method: deployer.method,
        options: deployer.options,
        prune: deployer.prune,
        ..ExecutorSpec::default()
    };
    for manifest in manifests {
        let mut identity = identity_of(&manifest.value).with_context(|| manifest.place())?;
        if !manifest.key.is_cluster() {
            identity["metadata"]["namespace"] = manifest.key.namespace.as_str().into();
        }
        spec.manifests.push(identity);
    }
    let key = Key::new(account.namespace.clone(), account.name.clone());
    Ok(Object::new(
        API_VERSION,
        "Executor",
        &key,
        WithSpec { spec },
    ))
}
