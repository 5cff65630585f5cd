//! `inforce run`.

use std::{
    net::{SocketAddr, ToSocketAddrs},
    path::PathBuf,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use clap::value_parser;

use super::{Connection, logs, settings};
use crate::{
    access,
    base::{Name, Truth, names::is_dns_label},
    login::Login,
    operator::{ApiAddress, HubConfig, LeaseConfig, Operator},
};

/// Run the operator
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  inforce run
  inforce run --leader-elect --api-addr :8443 --tls-cert tls.crt --tls-key tls.key
  inforce run --hub-kubeconfig hub.yaml --cluster-name edge-1")]
pub struct Args {
    /// Where /metrics, /healthz and /readyz are served
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080", value_parser = address)]
    metrics_addr: Address,
    /// Leave out the metrics that have a namespace label
    #[arg(long)]
    no_namespace_metrics: bool,
    /// Where reviews and the webhook (/validate) are served, over TLS
    #[arg(long, value_name = "ADDR", value_parser = address, requires_all = ["tls_cert", "tls_key"])]
    api_addr: Option<Address>,
    /// The PEM certificate chain, read again when it changes
    #[arg(long, value_name = "FILE", requires = "api_addr")]
    tls_cert: Option<PathBuf>,
    /// The PEM private key
    #[arg(long, value_name = "FILE", requires = "api_addr")]
    tls_key: Option<PathBuf>,
    /// How long it goes on answering after SIGTERM, while its Service sends clients elsewhere
    #[arg(long, value_name = "TIME", default_value = "0s", value_parser = delay)]
    shutdown_delay: Duration,
    #[command(flatten)]
    logs: logs::Args,

    /// The most SubjectAccessReviews a second
    #[arg(long, value_name = "N", help_heading = "Cache", default_value_t = defaults().reviews_per_second, value_parser = value_parser!(u32).range(1..))]
    review_qps: u32,
    /// The most reviews a second that renew expired decisions behind statuses; 0 for none
    #[arg(long, value_name = "N", help_heading = "Cache", default_value_t = 5)]
    refresh_qps: u32,
    /// How long an allow is used, for changes that RBAC cannot show
    #[arg(long, value_name = "TIME", help_heading = "Cache", default_value_t = defaults().allow_ttl.into(), value_parser = lifetime)]
    allow_ttl: humantime::Duration,
    /// How long any other decision is used
    #[arg(long, value_name = "TIME", help_heading = "Cache", default_value_t = defaults().deny_ttl.into(), value_parser = lifetime)]
    deny_ttl: humantime::Duration,
    /// The most memory for decisions; each counts for about 1 kB
    #[arg(long, value_name = "MIB", help_heading = "Cache", default_value_t = defaults().capacity_bytes >> 20, value_parser = value_parser!(u64).range(1..1 << 20))]
    cache_mib: u64,

    /// Write only while holding a Lease, so that several replicas can run
    #[arg(long, help_heading = "Replicas")]
    leader_elect: bool,
    /// The Lease's namespace [default: the pod's, or the context's]
    #[arg(long, value_name = "NS", help_heading = "Replicas")]
    lease_namespace: Option<String>,
    /// The Lease's name
    #[arg(
        long,
        value_name = "NAME",
        help_heading = "Replicas",
        default_value = "inforce"
    )]
    lease_name: String,
    /// How long after a leader's last sign of life another takes over
    #[arg(long, value_name = "TIME", help_heading = "Replicas", default_value = "15s", value_parser = lifetime)]
    lease_duration: humantime::Duration,

    /// Derive no Executors from Flux and Argo CD, and delete those that were
    #[arg(long, help_heading = "Flux and Argo CD")]
    no_gitops_executors: bool,

    /// This cluster's name on the hub; mirrors its ManifestWorks as Executors
    #[arg(long, value_name = "NAME", help_heading = "Open Cluster Management")]
    cluster_name: Option<Name>,
    /// The hub's kubeconfig [default: this cluster is the hub]
    #[arg(
        long,
        value_name = "FILE",
        help_heading = "Open Cluster Management",
        requires = "cluster_name"
    )]
    hub_kubeconfig: Option<PathBuf>,

    #[command(flatten)]
    settings: settings::Args,
}

fn defaults() -> access::Options {
    access::Options::default()
}

/// The first of these that can be bound is used.
type Address = Vec<SocketAddr>;

/// `:8080` is every interface, as in Go programs: of both families, or of IPv4 where there is no IPv6.
fn address(text: &str) -> Result<Address> {
    let hosts: &[&str] = if text.starts_with(':') {
        &["[::]", "0.0.0.0"]
    } else {
        &[""]
    };
    let found = hosts
        .iter()
        .flat_map(|host| format!("{host}{text}").to_socket_addrs());
    let found: Address = found.flatten().collect();
    ensure!(!found.is_empty(), "write HOST:PORT or :PORT");
    Ok(found)
}

fn delay(text: &str) -> Result<Duration> {
    let time = humantime::parse_duration(text)?;
    ensure!(time <= Duration::from_secs(3600), "choose at most 1h");
    Ok(time)
}

fn lifetime(text: &str) -> Result<humantime::Duration> {
    let time = humantime::parse_duration(text)?;
    ensure!(
        (Duration::from_secs(1)..=Duration::from_secs(86_400)).contains(&time),
        "choose from 1s to 24h"
    );
    Ok(time.into())
}

pub async fn run(args: Args, connection: &Connection) -> Result<Truth> {
    args.logs.start();
    let login = connection.log_in().await?;
    let hub_login = match &args.hub_kubeconfig {
        Some(file) => Login::open(Some(file), None)
            .await
            .context("--hub-kubeconfig")?,
        None => login.clone(),
    };
    ensure!(
        args.cluster_name.as_deref().is_none_or(is_dns_label),
        "--cluster-name must be the name of a namespace on the hub"
    );
    let api = match (args.api_addr, args.tls_cert, args.tls_key) {
        (Some(address), Some(certificate), Some(key)) => Some(ApiAddress {
            address,
            certificate,
            key,
        }),
        _ => None,
    };
    let lease = LeaseConfig {
        namespace: args
            .lease_namespace
            .unwrap_or_else(|| login.namespace().into()),
        name: args.lease_name,
    };
    let operator = Operator {
        settings: args.settings.get(),
        cache: access::Options {
            allow_ttl: *args.allow_ttl,
            deny_ttl: *args.deny_ttl,
            capacity_bytes: args.cache_mib << 20,
            reviews_per_second: args.review_qps,
        },
        refreshes_per_second: args.refresh_qps,
        metrics_addr: args.metrics_addr,
        per_namespace_metrics: !args.no_namespace_metrics,
        api,
        shutdown_delay: args.shutdown_delay,
        lease: args.leader_elect.then_some(lease),
        derives_from_gitops: !args.no_gitops_executors,
        lease_duration: *args.lease_duration,
        hub: args.cluster_name.map(|cluster| HubConfig {
            login: hub_login,
            cluster,
        }),
        login,
    };
    tokio::spawn(operator.run()).await??;
    Ok(Truth::Yes)
}
