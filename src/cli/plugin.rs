//! Running as `kubectl inforce`. kubectl finds a plugin, and its completion, by the names of executables.

use std::{env, fs, os::unix::fs::symlink, path::PathBuf};

use anyhow::{Context, Result};

use super::{Answer, output};
use crate::base::text::escape_controls;

pub const PLUGIN: &str = "kubectl-inforce";
pub const COMPLETER: &str = "kubectl_complete-inforce";

/// Link this binary as a kubectl plugin, with completion
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  inforce install-plugin\n  kubectl inforce who-can get secrets -n shop")]
pub struct Args {
    /// A folder on your PATH [default: that of this binary]
    #[arg(long, value_name = "DIR")]
    dir: Option<PathBuf>,
}

pub fn invoked_as() -> String {
    let program = PathBuf::from(env::args_os().next().unwrap_or_default());
    program.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

pub fn install(args: Args) -> Result<Answer> {
    let binary = env::current_exe()?;
    let folder = args.dir.as_deref().or(binary.parent()).context("give --dir")?;
    for link in [PLUGIN, COMPLETER].map(|name| folder.join(name)) {
        if link.is_symlink() {
            fs::remove_file(&link)?;
        }
        symlink(&binary, &link).with_context(|| format!("cannot create {}", link.display()))?;
        output::print(&format!("linked {}\n", escape_controls(&link.display().to_string())))?;
    }
    Ok(Answer::Yes)
}

/// Answers kubectl's completion request, whose arguments are the words typed so far.
pub fn complete(mut root: clap::Command) -> Result<Answer> {
    root.build();
    let mut words: Vec<String> = env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
    let partial = words.pop().unwrap_or_default();
    let command = words.iter().find_map(|word| root.find_subcommand(word));
    let flags =
        || command.unwrap_or(&root).get_arguments().filter_map(|arg| Some((format!("--{}", arg.get_long()?), arg)));
    let valued = flags().find(|(long, arg)| {
        words
            .last()
            .is_some_and(|last| last == long || arg.get_short().is_some_and(|short| *last == format!("-{short}")))
    });
    let candidates: Vec<String> = match (valued.filter(|(_, arg)| arg.get_action().takes_values()), command) {
        (Some((_, arg)), _) => arg.get_possible_values().iter().map(|value| value.get_name().into()).collect(),
        _ if partial.starts_with('-') => flags().map(|(long, _)| long).collect(),
        (None, None) => root.get_subcommands().map(|subcommand| subcommand.get_name().into()).collect(),
        (None, Some(_)) => Vec::new(),
    };
    // The last line tells the shell whether to offer file names too: 4 is no.
    let directive = if candidates.is_empty() { 0 } else { 4 };
    let lines: String =
        candidates.into_iter().filter(|word| word.starts_with(&partial)).map(|word| word + "\n").collect();
    output::print(&format!("{lines}:{directive}\n")).map(|()| Answer::Yes)
}
