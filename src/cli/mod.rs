//! The command line. Each command parses, calls the logic that the operator uses too, and prints.

mod can_i;
mod connection;
mod diff;
mod explain;
mod lint;
mod output;
mod plugin;
mod preflight;
mod question;
mod run;
mod who_can;
mod world;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use self::{
    connection::Connection,
    output::{Format, Page},
};

/// Shows which policy is in force in a namespace, and whether a service account can do its job.
#[derive(Parser)]
#[command(
    name = "inforce",
    version,
    max_term_width = 110,
    after_help = "\
Exit status: 0 is yes or clean, 1 is no or findings, 2 is \"could not tell\".

Examples:
  inforce explain -n shop deploy/web
  inforce who-can get secrets -n shop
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
    Lint(lint::Args),
    Preflight(preflight::Args),
    Diff(diff::Args),
    Run(run::Args),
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

/// What a command found, which is its exit status.
#[derive(Clone, Copy, PartialEq)]
enum Answer {
    Yes,
    No,
    CouldNotTell,
}

impl Answer {
    /// An answer with a gap in its inputs is no answer.
    fn of(yes: Option<bool>, gaps: &[String]) -> Self {
        yes.filter(|_| gaps.is_empty()).map_or(Self::CouldNotTell, |yes| if yes { Self::Yes } else { Self::No })
    }
}

/// Runs the `inforce` binary.
pub fn main() -> ExitCode {
    let answer = start().unwrap_or_else(|error| {
        output::complain("error", &format!("{error:#}"));
        Answer::CouldNotTell
    });
    ExitCode::from(answer as u8)
}

fn start() -> Result<Answer> {
    let command = match plugin::invoked_as().as_str() {
        plugin::COMPLETER => return plugin::complete(Cli::command()),
        plugin::PLUGIN => Cli::command().bin_name("kubectl inforce"),
        _ => Cli::command(),
    };
    let cli = Cli::from_arg_matches(&command.get_matches())?;
    if !matches!(cli.command, Command::Run(_)) {
        rayon::ThreadPoolBuilder::new().stack_size(crate::cel::STACK_BYTES).build_global()?;
    }
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        // More would only add allocator arenas: two threads already answer tens of thousands of reviews a second.
        .worker_threads(std::thread::available_parallelism().map_or(2, |cores| cores.get().clamp(2, 4)))
        .thread_stack_size(crate::cel::STACK_BYTES)
        .build()?;
    let answer = stacker::grow(crate::cel::STACK_BYTES, || runtime.block_on(dispatch(cli)));
    runtime.shutdown_background();
    answer
}

async fn dispatch(Cli { command, connection }: Cli) -> Result<Answer> {
    match command {
        Command::Explain(args) => explain::run(args, &connection).await,
        Command::CanI(args) => can_i::run(args, &connection).await,
        Command::WhoCan(args) => who_can::run(args, &connection).await,
        Command::Lint(args) => lint::run(args, &connection).await,
        Command::Preflight(args) => preflight::run(args, &connection).await,
        Command::Diff(args) => diff::run(args, &connection).await,
        Command::Run(args) => run::run(args, &connection).await,
        Command::InstallPlugin(args) => plugin::install(args),
        Command::Crds { plural } => {
            let wanted = crate::crd::definitions()
                .into_iter()
                .filter(|it| plural.as_ref().is_none_or(|only| *only == it.spec.names.plural));
            output::manifests(wanted).map(|()| Answer::Yes)
        }
        Command::Completion { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "inforce", &mut script);
            output::print(&String::from_utf8(script)?).map(|()| Answer::Yes)
        }
    }
}

/// Prints a command's result in the format that was asked for, with the gaps in its inputs.
fn report(format: Format, data: impl serde::Serialize, gaps: &[String], draw: impl FnOnce(&mut Page)) -> Result<()> {
    if format == Format::Table {
        let mut page = Page::default();
        draw(&mut page);
        output::print(&page.finish())?;
    } else {
        output::data(format, &output::Marked { data, complete: gaps.is_empty(), incomplete: gaps })?;
    }
    gaps.iter().for_each(|gap| output::complain("incomplete", gap));
    Ok(())
}
