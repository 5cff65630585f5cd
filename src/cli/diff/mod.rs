//! `inforce diff`.

mod draw;
mod stored;

use std::{borrow::Cow, path::PathBuf};

use anyhow::{Result, ensure};
use k8s_openapi::jiff::Timestamp;

use super::{
    Connection,
    load::{self, Opened, fetching},
    output::{self, Sorted},
    reading::{Reader, RepositoryArgs},
    settings,
};
use crate::{
    base::{Gaps, Truth},
    manifest::Files,
    report::{
        diff::{self, Deleted, Diff, Id, Objects, Proposal, Risk},
        status,
    },
    snapshot::{Authority, RBAC, Scope},
    source::{Loader, files::Revision},
};

/// What applying manifests would do to policy, and whether that weakens or breaks anything
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  inforce diff -f deploy/prod --base origin/main --fail-on weakens,breaks   gate a pull request
  inforce diff -f change.yaml                        against the cluster
  inforce diff -f new/ --before old/                 the same, deleting what only old/ has
  inforce diff --from old/ -f new/ --prune -o markdown   two folders, with no cluster")]
pub struct Args {
    /// What would be applied: files, folders, kustomizations, charts or - [default with --base: .]
    #[arg(short = 'f', long = "filename", value_name = "PATH", required_unless_present = "base", num_args = 1..)]
    files: Vec<PathBuf>,
    /// Compare with the same files in this git revision, with no cluster. --from adds objects to both
    /// sides
    #[arg(long, value_name = "REV", conflicts_with_all = ["before", "prune"])]
    base: Option<String>,
    /// The files replace all of --from, so what only --from has is deleted
    #[arg(long, requires = "from", conflicts_with = "before")]
    prune: bool,
    /// The earlier version of the files; what only it has is deleted
    #[arg(long, value_name = "PATH")]
    before: Vec<PathBuf>,
    /// Exit 1 only for changes with these risks. An unknown one counts as weakens and as breaks
    /// [default: for any change]
    #[arg(long, value_enum, value_name = "RISK,...", value_delimiter = ',')]
    fail_on: Vec<Feared>,
    /// Also list each effect in the table
    #[arg(long)]
    details: bool,
    #[command(flatten)]
    load: load::Args,
    #[command(flatten)]
    repository: RepositoryArgs,
    /// The output format
    #[arg(
        short,
        long,
        value_enum,
        value_name = "FORMAT",
        default_value = "table"
    )]
    output: Format,
    #[command(flatten)]
    settings: settings::Args,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    Json,
    Yaml,
    Markdown,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Feared {
    Weakens,
    Breaks,
    Unknown,
    Tightens,
    Neutral,
}

impl From<Feared> for Risk {
    fn from(feared: Feared) -> Self {
        match feared {
            Feared::Weakens => Self::Weakens,
            Feared::Breaks => Self::Breaks,
            Feared::Unknown => Self::Unknown,
            Feared::Tightens => Self::Tightens,
            Feared::Neutral => Self::Neutral,
        }
    }
}

impl Args {
    /// The files, with what their Kustomizations and Applications apply.
    async fn read(
        &self,
        reader: &Reader,
        paths: &[PathBuf],
        revision: Option<&Revision>,
        gaps: &mut Gaps,
    ) -> Result<Files> {
        let repository = reader.repository(paths, revision, &self.repository).await?;
        gaps.extend(repository.failures.iter().map(|(_, gap)| gap.clone()));
        Ok(repository.into_files())
    }
}

pub async fn run(mut args: Args, connection: &Connection) -> Result<Truth> {
    if args.files.is_empty() {
        args.files.push(".".into());
    }
    let mut gaps = Gaps::new();
    let (mut loader, reader, mut earlier) = open(&args, connection, &mut gaps).await?;
    let mut applied = args.read(&reader, &args.files, None, &mut gaps).await?;
    let deletes = args.prune || args.base.is_some() || !args.before.is_empty();
    let has_any_to_delete = !earlier.is_empty() || (args.prune && !loader.manifests().is_empty());
    ensure!(
        !applied.is_empty() || (deletes && has_any_to_delete),
        "there is no manifest in the input"
    );
    if applied.is_empty() {
        output::warn("-f holds no manifest, so everything is taken to be deleted");
    }
    let mut snapshot = loader.snapshot.clone();
    load::settle(&mut applied, &mut snapshot, &reader);
    earlier.place(&snapshot.catalog, reader.namespace());
    gaps.extend(applied.gaps().into_iter().chain(earlier.gaps()));
    if args.base.is_some() || !args.before.is_empty() {
        gaps.extend(diff::held_back_edits([&earlier, &applied]));
    }

    let deleted = if args.prune {
        let mut kept = args.load.base(args.settings.get());
        kept.catalog = loader.snapshot.catalog.clone();
        kept.load(&[], status::kinds(Authority::LocalRbac));
        Deleted::AllBut(kept)
    } else {
        Deleted::Manifests(earlier.manifests)
    };
    let mut proposal = Proposal::new(applied.manifests, deleted);
    let mut stored: Objects<'_> = loader
        .manifests()
        .iter()
        .map(|own| (Id::of(own), Cow::Borrowed(&own.value)))
        .collect();
    if loader.authority() == Authority::ApiServer {
        let left_out = fetching(stored::read(&loader, &mut proposal, &mut stored, &mut gaps)).await;
        reader.pass_over_other_kinds(left_out);
    } else if !args.prune {
        proposal.merge_into(&stored);
    }
    reader.finish()?;

    let objects = proposal.objects(&stored);
    fetching(loader.need(|snapshot| {
        let mut kinds = proposal.wanted(snapshot);
        kinds.extend(RBAC.iter().filter(|_| diff::wants_rbac(&objects)));
        kinds.into_iter().map(|kind| (kind, Scope::All)).collect()
    }))
    .await;
    let (before, after) = proposal.sides(&loader.snapshot);
    gaps.extend(diff::gaps(&before).into_iter().chain(diff::gaps(&after)));
    let diff = diff::between(&before, &after, &objects, Timestamp::now());
    print(&args, &diff, &gaps)?;
    diff.notes.iter().for_each(output::note);

    let is_feared = |risk: Risk| {
        args.fail_on.is_empty() || args.fail_on.iter().any(|&own| risk.may_be(own.into()))
    };
    let fails = diff.changes.iter().any(|change| is_feared(change.risk));
    Ok(Truth::from(!fails).unless(&gaps))
}

/// What the files are compared with, and the earlier version of them, if there is one.
async fn open(
    args: &Args,
    connection: &Connection,
    gaps: &mut Gaps,
) -> Result<(Loader, Reader, Files)> {
    let settings = args.settings.get();
    if args.load.from.is_empty() && args.base.is_none() {
        let Opened { loader, reader, .. } = args.load.open_cluster(connection, settings).await?;
        let earlier = args.read(&reader, &args.before, None, gaps).await?;
        return Ok((loader, reader, earlier));
    }
    let (_, reader) = args.load.offline()?;
    let mut snapshot = args.load.base(settings);
    let mut held = args.read(&reader, &args.load.from, None, gaps).await?;
    let mut earlier = match &args.base {
        Some(name) => {
            let revision = check_out(name, &args.files).await?;
            args.read(&reader, &args.files, Some(&revision), gaps)
                .await?
        }
        None => args.read(&reader, &args.before, None, gaps).await?,
    };
    if args.base.is_some() {
        earlier.place(&snapshot.catalog, reader.namespace());
        held.manifests.extend(earlier.manifests.iter().cloned());
        held.charts.extend(earlier.charts.iter().cloned());
    } else if held.is_empty() {
        output::warn("--from holds no manifest, so the cluster is taken to be empty");
    }
    load::settle(&mut held, &mut snapshot, &reader);
    load::warn_of_defaulted(&held, &reader, |own| Id::of(own).is_policy());
    // What did not parse makes the whole incomplete. Left in the snapshot, it would blank every
    // guardrail's result.
    gaps.extend(held.gaps());
    let mut loader = Loader::files(snapshot, held, status::kinds(Authority::LocalRbac));
    loader.snapshot.unparsed = Default::default();
    Ok((loader, reader, earlier))
}

async fn check_out(name: &str, files: &[PathBuf]) -> Result<Revision> {
    ensure!(
        files.iter().all(|path| path.as_os_str() != "-"),
        "--base compares files, and standard input has no revision"
    );
    let revision = Revision::check_out(name, &files[0]).await?;
    for path in files {
        ensure!(
            revision.holds(path)?,
            "--base: {} is in another repository than {}",
            path.display(),
            files[0].display()
        );
    }
    Ok(revision)
}

fn print(args: &Args, diff: &Diff, gaps: &Gaps) -> Result<()> {
    let format = match args.output {
        Format::Markdown => return output::print(&draw::markdown(diff, gaps)),
        Format::Table => output::Format::Table,
        Format::Json => output::Format::Json,
        Format::Yaml => output::Format::Yaml,
    };
    output::report(format, Sorted(diff), gaps, |page| {
        draw::table(page, diff, gaps, args.details)
    })
}
