//! Finding the cluster, as kubectl finds it.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use kube::{
    Config,
    config::{KubeConfigOptions, Kubeconfig},
};

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct Connection {
    /// The kubeconfig file [default: $KUBECONFIG, else ~/.kube/config, else the pod's service account]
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
    let kubeconfig = match file.map_or_else(Kubeconfig::read, Kubeconfig::read_from) {
        Ok(kubeconfig) => kubeconfig,
        Err(error) => {
            let in_pod = Config::incluster().ok().filter(|_| file.is_none() && context.is_none());
            // The parser's message quotes the file, which holds credentials.
            let cause = match error {
                kube::config::KubeconfigError::Parse(_) => "the kubeconfig is not valid YAML".into(),
                other => other.to_string(),
            };
            return in_pod.ok_or_else(|| anyhow!("no cluster: {cause}; set KUBECONFIG, or read files with --from"));
        }
    };
    let wanted = context.or(kubeconfig.current_context.as_deref()).unwrap_or_default();
    if !kubeconfig.contexts.iter().any(|known| known.name == wanted) {
        let known = crate::base::text::some_of(kubeconfig.contexts.iter().map(|known| &known.name), 5, ", ");
        return Err(match known.is_empty() {
            true => anyhow!("no cluster: the kubeconfig has no context; set KUBECONFIG, or read files with --from"),
            false => anyhow!("the kubeconfig has no context {wanted:?}; give --context one of {known}"),
        });
    }
    let options = KubeConfigOptions { context: Some(wanted.into()), ..KubeConfigOptions::default() };
    Config::from_custom_kubeconfig(kubeconfig, &options)
        .await
        .map_err(|error| anyhow!("cannot use the kubeconfig: {error}"))
}
