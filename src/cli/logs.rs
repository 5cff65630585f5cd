//! The log of a command that runs until it is stopped.

use std::io::IsTerminal;

use tracing_subscriber::EnvFilter;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// The log format; RUST_LOG sets the level
    #[arg(long, value_name = "FORMAT", default_value = "text", value_parser = ["text", "json"])]
    log_format: String,
}

impl Args {
    pub fn start(&self) {
        // kube logs each failed request, which our own one line for each change of state says better.
        let filter =
            EnvFilter::try_from_default_env().unwrap_or_else(|_| "info,kube_client=off".into());
        let colour = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
        let logs = tracing_subscriber::fmt()
            .with_env_filter(filter)
            .with_writer(std::io::stderr)
            .with_target(false);
        if self.log_format == "json" {
            logs.json().flatten_event(true).init();
        } else {
            logs.with_ansi(colour).init();
        }
    }
}
