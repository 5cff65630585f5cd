//! `inforce keep-certificate`.

use anyhow::Result;

use super::{Connection, logs};
use crate::{base::Truth, operator::Keeper};

/// Keep the operator's serving certificate in a Secret of this pod's namespace; the chart runs it
#[derive(clap::Args)]
#[command(hide = true)]
pub struct Args {
    /// A DNS name for the certificate
    #[arg(long = "name", value_name = "HOST", required = true)]
    names: Vec<String>,
    /// The Secret that the operator mounts
    #[arg(long, value_name = "NAME")]
    secret: String,
    /// The Secret for the certificate authority and its key
    #[arg(long, value_name = "NAME")]
    authority_secret: String,
    /// The ServiceAccount whose deletion deletes both Secrets
    #[arg(long, value_name = "NAME")]
    owner: String,
    /// The ValidatingWebhookConfiguration that is to trust it
    #[arg(long, value_name = "NAME")]
    webhook: Option<String>,
    #[command(flatten)]
    logs: logs::Args,
}

pub async fn run(args: Args, connection: &Connection) -> Result<Truth> {
    args.logs.start();
    let keeper = Keeper {
        names: args.names,
        secret: args.secret,
        authority_secret: args.authority_secret,
        owner: args.owner,
        webhook: args.webhook,
    };
    keeper.run(&connection.log_in().await?).await?;
    Ok(Truth::Yes)
}
