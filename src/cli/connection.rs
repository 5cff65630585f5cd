//! The flags that choose the cluster.

use std::path::PathBuf;

use anyhow::Result;

use crate::login::Login;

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
    pub async fn log_in(&self) -> Result<Login> {
        Login::open(self.kubeconfig.as_deref(), self.context.as_deref()).await
    }
}
