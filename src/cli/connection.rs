//! Finding the cluster, as kubectl finds it.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use kube::{
    Config,
    config::{KubeConfigOptions, Kubeconfig, KubeconfigError},
};

use crate::base::text::some_of;

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct Connection {
    /// The kubeconfig file [default: $KUBECONFIG, else ~/.kube/config, else the pod's service
    /// account]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
}

impl Connection {
    pub async fn config(&self) -> Result<Config> {
        load(self.kubeconfig.as_deref(), self.context.as_deref()).await
    }
}

pub async fn load(file: Option<&Path>, context: Option<&str>) -> Result<Config> {
    let read = match file {
        Some(file) => Kubeconfig::read_from(file),
        None => Kubeconfig::read(),
    };
    let kubeconfig = match read {
        Ok(kubeconfig) => kubeconfig,
        // A flag names a cluster, and the one that this pod runs in may be another.
        Err(error) if file.is_some() || context.is_some() => return Err(no_kubeconfig(error)),
        Err(error) => return Config::incluster().map_err(|_| no_kubeconfig(error)),
    };
    let wanted = context
        .or(kubeconfig.current_context.as_deref())
        .unwrap_or_default();
    ensure_context(&kubeconfig, wanted)?;
    let options = KubeConfigOptions {
        context: Some(wanted.into()),
        ..KubeConfigOptions::default()
    };
    Config::from_custom_kubeconfig(kubeconfig, &options)
        .await
        .map_err(|error| anyhow!("cannot use the kubeconfig: {error}"))
}

fn no_kubeconfig(error: KubeconfigError) -> anyhow::Error {
    let cause = match error {
        // The parser's message quotes the file, which holds credentials, so it is not shown.
        KubeconfigError::Parse(_) => "the kubeconfig is not valid YAML".into(),
        other => other.to_string(),
    };
    anyhow!("no cluster: {cause}; set KUBECONFIG, or read files with --from")
}

fn ensure_context(kubeconfig: &Kubeconfig, wanted: &str) -> Result<()> {
    if kubeconfig.contexts.iter().any(|known| known.name == wanted) {
        return Ok(());
    }
    let known = some_of(kubeconfig.contexts.iter().map(|known| &known.name), 5, ", ");
    if known.is_empty() {
        bail!(
            "no cluster: the kubeconfig has no context; set KUBECONFIG, or read files with --from"
        );
    }
    bail!("the kubeconfig has no context {wanted:?}; give --context one of {known}")
}
