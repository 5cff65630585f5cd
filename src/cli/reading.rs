//! The arguments that say how files are read, and what is said of the reading.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeSet,
    path::PathBuf,
    sync::atomic::{AtomicBool, Ordering},
};

use anyhow::{Result, ensure};

use super::output::{note, with_progress};
use crate::{
    base::{Gap, Name},
    manifest::{Files, PassedOver},
    source::files::{Exclusions, Input, Part, Release, Repository, Revision},
};

#[derive(clap::Args, Default)]
#[group(skip)]
pub struct Args {
    /// Leave out files and folders whose paths end so, such as test or '*.tpl.yaml'
    #[arg(long, value_name = "GLOB", help_heading = "Reading files")]
    exclude: Vec<String>,
    /// A values file for the charts among the files
    #[arg(long, value_name = "FILE", help_heading = "Reading files")]
    values: Vec<PathBuf>,
    /// The name that charts are installed under [default: Helm's, release-name]
    #[arg(long, value_name = "NAME", help_heading = "Reading files")]
    release: Option<String>,
    /// The namespace of charts, and of manifests that name none [default: that of -n]
    #[arg(long, value_name = "NS", help_heading = "Reading files")]
    default_namespace: Option<Name>,
}

/// For the commands that follow Flux's and Argo CD's paths.
#[derive(clap::Args)]
#[group(skip)]
pub struct RepositoryArgs {
    /// A URL under which Flux or Argo CD knows the files' repository, beside its git remotes
    #[arg(long, value_name = "URL", help_heading = "Reading files")]
    repo_url: Vec<String>,
}

/// Reads the files of every flag of one command.
pub struct Reader {
    exclusions: Exclusions,
    release: Release,
    /// The namespace was chosen for the files, and not only for the question.
    pub is_namespace_chosen: bool,
    has_met_chart: Cell<bool>,
    passed_over: Cell<PassedOver>,
    assumed: RefCell<BTreeSet<String>>,
}

impl Args {
    pub fn reader(&self, namespace: &str) -> Result<Reader> {
        Ok(Reader {
            exclusions: Exclusions::new(&self.exclude)?,
            release: Release {
                name: self.release.clone(),
                namespace: self
                    .default_namespace
                    .as_deref()
                    .unwrap_or(namespace)
                    .into(),
                values: self.values.clone(),
                flags: Vec::new(),
            },
            is_namespace_chosen: self.default_namespace.is_some(),
            has_met_chart: Cell::default(),
            passed_over: Cell::default(),
            assumed: RefCell::default(),
        })
    }
}

impl Reader {
    /// That of manifests that name none.
    pub fn namespace(&self) -> &Name {
        &self.release.namespace
    }

    pub async fn world(&self, paths: &[PathBuf], revision: Option<&Revision>) -> Result<Files> {
        let input = self.input(paths, revision)?;
        let files = with_progress("reading files", input.world()).await?;
        self.count(&files, revision);
        Ok(files)
    }

    /// The same, with what the Kustomizations and Applications among them apply.
    pub async fn repository(
        &self,
        paths: &[PathBuf],
        revision: Option<&Revision>,
        args: &RepositoryArgs,
    ) -> Result<Repository> {
        let input = self.input(paths, revision)?;
        let repository = with_progress("reading files", input.repository(&args.repo_url)).await?;
        self.count(&repository.own, revision);
        self.assumed
            .borrow_mut()
            .extend(repository.assumed.iter().cloned());
        Ok(repository)
    }

    fn count(&self, files: &Files, revision: Option<&Revision>) {
        // An earlier version of the same files would only be counted twice.
        if revision.is_none() {
            self.pass_over(files.passed_over);
        }
        self.has_met_chart
            .update(|met| met || !files.charts.is_empty());
    }

    pub async fn parts(&self, paths: &[PathBuf]) -> Result<Vec<Result<Part, Gap>>> {
        let parts = with_progress("reading files", self.input(paths, None)?.parts()).await?;
        for part in &parts {
            let may_be_chart = match part {
                Ok(Part { files, sources }) => {
                    self.pass_over(files.passed_over);
                    sources.as_ref().is_some_and(|sources| sources.is_chart())
                }
                Err(_) => true,
            };
            self.has_met_chart.update(|met| met || may_be_chart);
        }
        Ok(parts)
    }

    fn input<'a>(
        &'a self,
        paths: &'a [PathBuf],
        revision: Option<&'a Revision>,
    ) -> Result<Input<'a>> {
        static STDIN_TAKEN: AtomicBool = AtomicBool::new(false);
        for _ in paths.iter().filter(|path| path.as_os_str() == "-") {
            ensure!(
                !STDIN_TAKEN.swap(true, Ordering::Relaxed),
                "standard input can be read only once"
            );
        }
        Ok(Input {
            paths,
            exclusions: &self.exclusions,
            release: &self.release,
            revision,
        })
    }

    fn pass_over(&self, more: PassedOver) {
        self.passed_over.update(|mut sum| {
            sum += more;
            sum
        });
    }

    pub fn pass_over_other_kinds(&self, other_kinds: usize) {
        self.pass_over(PassedOver {
            other_kinds,
            ..PassedOver::default()
        });
    }

    /// Says in one line what was passed over. Fails if `--values` was, since the answer would then
    /// be about something else.
    pub fn finish(self) -> Result<()> {
        ensure!(
            self.release.values.is_empty() || self.has_met_chart.get(),
            "--values is for charts, and the input holds no Chart.yaml"
        );
        self.assumed.take().iter().for_each(note);
        let passed_over = self.passed_over.get();
        if passed_over != PassedOver::default() {
            note(format_args!("passed over {passed_over}"));
        }
        Ok(())
    }
}
