//! Running as `kubectl inforce`. kubectl finds a plugin, and its completion, by the names of
//! executables.

use std::{env, fs, os::unix::fs::symlink, path::PathBuf};

use anyhow::{Context, Result};

use super::output;
use crate::base::{Truth, text::escape_controls};

pub const PLUGIN: &str = "kubectl-inforce";
pub const COMPLETER: &str = "kubectl_complete-inforce";

/// The last line of a completion is one of these, and tells the shell whether to offer file names
/// too.
const OFFER_FILES: &str = ":0\n";
const OFFER_NO_FILES: &str = ":4\n";

/// Link this binary as a kubectl plugin, with completion
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  inforce install-plugin\n  kubectl inforce who-can get secrets -n shop"
)]
pub struct Args {
    /// A folder on your PATH [default: that of this binary]
    #[arg(long, value_name = "DIR")]
    dir: Option<PathBuf>,
}

pub fn invoked_as() -> String {
    let program = PathBuf::from(env::args_os().next().unwrap_or_default());
    program
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

pub fn install(args: Args) -> Result<Truth> {
    let binary = env::current_exe()?;
    let folder = args
        .dir
        .as_deref()
        .or(binary.parent())
        .context("give --dir")?;
    for link in [PLUGIN, COMPLETER].map(|name| folder.join(name)) {
        if link.is_symlink() {
            fs::remove_file(&link)?;
        }
        symlink(&binary, &link).with_context(|| format!("cannot create {}", link.display()))?;
        output::print(&format!(
            "linked {}\n",
            escape_controls(&link.display().to_string())
        ))?;
    }
    Ok(Truth::Yes)
}

/// Answers kubectl's completion request, whose arguments are the words typed so far.
pub fn complete(mut root: clap::Command) -> Result<Truth> {
    root.build();
    let mut words: Vec<String> = env::args_os()
        .skip(1)
        .map(|word| word.to_string_lossy().into_owned())
        .collect();
    let partial = words.pop().unwrap_or_default();
    let candidates = candidates(&root, &words, &partial);
    let mut reply = String::new();
    for candidate in candidates.iter().filter(|word| word.starts_with(&partial)) {
        reply.push_str(candidate);
        reply.push('\n');
    }
    reply.push_str(if candidates.is_empty() {
        OFFER_FILES
    } else {
        OFFER_NO_FILES
    });
    output::print_verbatim(&reply)?;
    Ok(Truth::Yes)
}

/// What may follow the finished words: a flag's values, flags, or subcommands.
fn candidates(root: &clap::Command, words: &[String], partial: &str) -> Vec<String> {
    let subcommand = words.iter().find_map(|word| root.find_subcommand(word));
    let command = subcommand.unwrap_or(root);
    if let Some(flag) = words.last().and_then(|last| find_flag(command, last))
        && flag.get_action().takes_values()
    {
        return flag
            .get_possible_values()
            .iter()
            .map(|value| value.get_name().into())
            .collect();
    }
    if partial.starts_with('-') {
        return command.get_arguments().filter_map(long_form).collect();
    }
    if subcommand.is_some() {
        return Vec::new();
    }
    root.get_subcommands()
        .map(|subcommand| subcommand.get_name().into())
        .collect()
}

fn find_flag<'a>(command: &'a clap::Command, word: &str) -> Option<&'a clap::Arg> {
    command.get_arguments().find(|arg| {
        let Some(long) = long_form(arg) else {
            return false;
        };
        word == long
            || arg
                .get_short()
                .is_some_and(|short| word == format!("-{short}"))
    })
}

fn long_form(arg: &clap::Arg) -> Option<String> {
    arg.get_long().map(|long| format!("--{long}"))
}
