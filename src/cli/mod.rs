//! The command line. Each command parses, calls the logic that the operator uses too, and prints.

mod audit;
mod can_i;
mod connection;
mod diff;
mod executors;
mod explain;
mod indirect;
mod keep_certificate;
mod lint;
mod load;
mod logs;
mod output;
mod plugin;
mod preflight;
mod question;
mod reach;
mod reading;
mod run;
mod sarif;
mod settings;
mod who_can;
mod world;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use self::connection::Connection;
use crate::{base::Truth, cel::STACK_BYTES, crd};

/// Shows which policy is in force in a namespace, and whether a service account can do its job.
#[derive(Parser)]
#[command(
    name = "inforce",
    version,
    max_term_width = 110,
    // As in kubectl, the last of a repeated flag wins, so the chart's extraArgs can override its own.
    args_override_self = true,
    after_help = "\
Exit status: 0 is yes or clean, 1 is no or findings, 2 is \"could not tell\".

Examples:
  inforce explain -n shop deploy/web
  inforce who-can get secrets -n shop --indirect
  inforce can-reach -n shop deploy/web svc/db
  inforce audit
  inforce diff --from old/ -f new/ --prune"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Subcommand)]
enum Command {
    Explain(explain::Args),
    CanI(can_i::Args),
    WhoCan(who_can::Args),
    CanReach(reach::can::Args),
    WhoCanReach(reach::who::Args),
    Executors(executors::Args),
    Audit(audit::Args),
    Lint(lint::Args),
    Preflight(preflight::Args),
    Diff(diff::Args),
    Run(run::Args),
    KeepCertificate(keep_certificate::Args),
    /// Print the CustomResourceDefinitions
    #[command(after_help = "Examples:\n  inforce crds | kubectl apply --server-side -f -")]
    Crds {
        /// Only this one, by its plural
        #[arg(value_parser = ["effectivepolicies", "executors", "guardrails"])]
        plural: Option<String>,
    },
    /// Print a shell completion script
    #[command(
        after_help = "Examples:\n  source <(inforce completion bash)\n  inforce completion zsh > ~/.zfunc/_inforce"
    )]
    Completion {
        shell: clap_complete::Shell,
    },
    InstallPlugin(plugin::Args),
}

/// Runs the `inforce` binary.
pub fn main() -> ExitCode {
    ExitCode::from(match start() {
        Ok(Truth::Yes) => 0,
        Ok(Truth::No) => 1,
        Ok(Truth::Unknown(_)) => 2,
        Err(error) => {
            output::error(format_args!("{error:#}"));
            2
        }
    })
}

fn start() -> Result<Truth> {
    let command = match plugin::invoked_as().as_str() {
        plugin::COMPLETER => return plugin::complete(Cli::command()),
        plugin::PLUGIN => Cli::command().bin_name("kubectl inforce"),
        _ => Cli::command(),
    };
    let cli = Cli::from_arg_matches(&command.get_matches())?;
    if !matches!(cli.command, Command::Run(_) | Command::KeepCertificate(_)) {
        rayon::ThreadPoolBuilder::new()
            .stack_size(STACK_BYTES)
            .build_global()?;
    }
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        // More would only add allocator arenas: two threads already answer tens of thousands of
        // reviews a second.
        .worker_threads(
            std::thread::available_parallelism().map_or(2, |cores| cores.get().clamp(2, 4)),
        )
        // Above the number of the controller's workers, who may all step aside at once. With no limit,
        // a run of short steps starts hundreds of threads.
        .max_blocking_threads(64)
        .thread_stack_size(STACK_BYTES)
        .build()?;
    let answer = stacker::grow(STACK_BYTES, || runtime.block_on(dispatch(cli)));
    runtime.shutdown_background();
    answer
}

async fn dispatch(
    Cli {
        command,
        connection,
    }: Cli,
) -> Result<Truth> {
    match command {
        Command::Explain(args) => explain::run(args, &connection).await,
        Command::CanI(args) => can_i::run(args, &connection).await,
        Command::WhoCan(args) => who_can::run(args, &connection).await,
        Command::CanReach(args) => reach::can::run(args, &connection).await,
        Command::WhoCanReach(args) => reach::who::run(args, &connection).await,
        Command::Executors(args) => executors::run(args, &connection).await,
        Command::Audit(args) => audit::run(args, &connection).await,
        Command::Lint(args) => lint::run(args, &connection).await,
        Command::Preflight(args) => preflight::run(args, &connection).await,
        Command::Diff(args) => diff::run(args, &connection).await,
        Command::Run(args) => run::run(args, &connection).await,
        Command::KeepCertificate(args) => keep_certificate::run(args, &connection).await,
        Command::InstallPlugin(args) => plugin::install(args),
        Command::Crds { plural } => {
            let mut wanted = crd::definitions().to_vec();
            wanted.retain(|definition| {
                plural
                    .as_ref()
                    .is_none_or(|only| *only == definition.spec.names.plural)
            });
            output::manifests(wanted).map(|()| Truth::Yes)
        }
        Command::Completion { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "inforce", &mut script);
            output::print_verbatim(&String::from_utf8(script)?).map(|()| Truth::Yes)
        }
    }
}
