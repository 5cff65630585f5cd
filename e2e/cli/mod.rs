//! The commands, as a user runs them.

mod audit;
mod diff;
mod gate;
mod gitops;
mod input;
mod lint;
mod manual;
mod outputs;
mod preflight;
mod repositories;
mod rights;
mod unix;
mod verdicts;

use std::{fs, process::Command};

use tempfile::TempDir;

use crate::support::*;

fn offline(args: &str, input: &str) -> Output {
    run(&mut command(INFORCE, args), input)
}

/// A folder of files, in which commands are run.
struct Folder(TempDir);

impl Folder {
    /// Each file starts with a line `== path`.
    fn with(files: &str) -> Self {
        let folder = Self(TempDir::new().unwrap());
        folder.write(files);
        folder
    }

    /// The same, as the one commit of a git repository.
    fn committed(files: &str) -> Self {
        let folder = Self::with(files);
        for args in [
            "init --quiet",
            "add --all",
            "-c user.name=test -c user.email=test@example.com commit --quiet --message first",
        ] {
            folder.run("git", args).ok();
        }
        folder
    }

    fn write(&self, files: &str) {
        for file in files.split("== ").skip(1) {
            let (path, text) = file.split_once('\n').unwrap();
            let path = self.0.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
    }

    fn command(&self, program: &str, args: &str) -> Command {
        let mut command = command(program, args);
        command
            .current_dir(&self.0)
            .env("GIT_CONFIG_GLOBAL", "/dev/null")
            .env("GIT_CEILING_DIRECTORIES", self.0.path().parent().unwrap());
        for home in ["HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME"] {
            command.env(home, self.0.path().join(".helm"));
        }
        command
    }

    fn run(&self, program: &str, args: &str) -> Output {
        run(&mut self.command(program, args), "")
    }

    fn inforce(&self, args: &str) -> Output {
        self.run(INFORCE, args)
    }
}
