//! Runs an exec credential plugin.
//!
//! See <https://kubernetes.io/docs/reference/config-api/client-authentication.v1/>.

use std::{
    io::{self, ErrorKind, IsTerminal},
    process::Stdio,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::config::{Cluster, ExecAuthCluster, ExecConfig, ExecInteractiveMode};
use serde::Deserialize;
use serde_json::json;
use tokio::process::Command;

use super::credentials::{Credentials, given};
use crate::base::text::join;

pub struct Plugin {
    program: String,
    exec: ExecConfig,
    /// What it is told of the cluster, if it asks.
    cluster: Option<ExecAuthCluster>,
}

#[derive(Deserialize)]
struct ExecCredential {
    status: Status,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<Time>,
}

impl Plugin {
    pub fn new(exec: ExecConfig, cluster: &Cluster, authority: Option<Vec<u8>>) -> Result<Self> {
        let program =
            given(&exec.command).context("the kubeconfig's exec plugin has no command")?;
        let cluster = Cluster {
            certificate_authority: None,
            certificate_authority_data: None,
            ..cluster.clone()
        };
        let cluster = ExecAuthCluster {
            certificate_authority_data: authority,
            ..(&cluster).try_into()?
        };
        Ok(Self {
            program: program.into(),
            cluster: exec.provide_cluster_info.then_some(cluster),
            exec,
        })
    }

    /// No error quotes its arguments or its output, which may hold secrets.
    pub async fn run(&self) -> Result<Credentials> {
        let program = &self.program;
        let child = self
            .command()?
            .spawn()
            .map_err(|error| self.not_started(&error))?;
        let output = child.wait_with_output().await?;
        ensure!(
            output.status.success(),
            "the plugin {program} ended with {}",
            output.status
        );
        let Ok(ExecCredential { status }) = serde_saphyr::from_slice(&output.stdout) else {
            bail!("the plugin {program} printed no ExecCredential with a status");
        };
        let credentials = Credentials {
            token: given(&status.token).map(|token| token.trim().into()),
            certificate: given(&status.client_certificate_data).map(Vec::from),
            key: given(&status.client_key_data).map(Vec::from),
            expiry: status.expiration_timestamp.map(|time| time.0),
        };
        ensure!(
            !credentials.are_empty(),
            "the plugin {program} gave neither a token nor a certificate"
        );
        Ok(credentials)
    }

    fn command(&self) -> Result<Command> {
        let mode = self.exec.interactive_mode.clone();
        let is_interactive = mode != Some(ExecInteractiveMode::Never) && io::stdin().is_terminal();
        ensure!(
            is_interactive || mode != Some(ExecInteractiveMode::Always),
            "the plugin {} needs a terminal, and standard input is not one",
            self.program
        );
        let mut spec = json!({"interactive": is_interactive});
        if let Some(cluster) = &self.cluster {
            spec["cluster"] = json!(cluster);
        }
        let request =
            json!({"apiVersion": self.exec.api_version, "kind": "ExecCredential", "spec": spec});
        let variables = self.exec.env.iter().flatten();
        let mut command = Command::new(&self.program);
        command
            .args(self.exec.args.iter().flatten())
            .envs(variables.filter_map(|entry| entry.get("name").zip(entry.get("value"))))
            .env("KUBERNETES_EXEC_INFO", request.to_string())
            .stdin(if is_interactive {
                Stdio::inherit()
            } else {
                Stdio::null()
            })
            .stdout(Stdio::piped())
            .kill_on_drop(true);
        Ok(command)
    }

    fn not_started(&self, error: &io::Error) -> anyhow::Error {
        let program = &self.program;
        if error.kind() != ErrorKind::NotFound {
            return anyhow!("cannot run the plugin {program}: {error}");
        }
        let hint = given(&self.exec.install_hint).unwrap_or("Put it on your PATH.");
        anyhow!(
            "the plugin {program} is not installed. {}",
            join(hint.split_whitespace(), " ")
        )
    }
}
