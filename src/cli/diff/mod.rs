//! `inforce diff`.

mod draw;

use std::{mem::take, path::PathBuf, sync::Arc};

use anyhow::{Result, ensure};
use k8s_openapi::jiff::Timestamp;
use serde::Serialize;

use super::{
    Connection,
    load::{self, fetching},
    output::{self, Sorted},
    settings,
};
use crate::{
    base::{Gaps, Truth},
    manifest::{Manifest, applied_over},
    report::{
        diff::{self, Change, Deleted, Proposal},
        status,
    },
    snapshot::{Authority, Scope},
    source::Loader,
};

/// What applying manifests would change in effect: modes, rights, admission, executors, guardrails
/// and findings
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  inforce diff -f change.yaml                        against the cluster
  inforce diff -f new/ --before old/                 the same, deleting what only old/ has
  inforce diff --from old/ -f new/ --prune -o markdown   two folders, with no cluster")]
pub struct Args {
    /// What would be applied: files, folders or -
    #[arg(short = 'f', long = "filename", value_name = "PATH", required = true, num_args = 1..)]
    files: Vec<PathBuf>,
    /// The files replace all of --from, so what only --from has is deleted
    #[arg(long, requires = "from", conflicts_with = "before")]
    prune: bool,
    /// The earlier version of the files; what only it has is deleted
    #[arg(long, value_name = "PATH")]
    before: Vec<PathBuf>,
    #[command(flatten)]
    load: load::Args,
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

#[derive(Serialize)]
struct Changes<'a> {
    changes: &'a [Change],
}

pub async fn run(args: Args, connection: &Connection) -> Result<Truth> {
    let kinds = status::kinds(Authority::LocalRbac);
    let (mut loader, namespace) = args
        .load
        .open(connection, args.settings.get(), kinds)
        .await?;
    let reader = super::reading::Args::default().reader(&namespace)?;
    let mut applied = reader.world(&args.files, None).await?;
    let mut earlier = reader.world(&args.before, None).await?;
    ensure!(
        args.prune || !args.before.is_empty() || !applied.is_empty(),
        "there is no manifest in the input"
    );
    let catalog = applied.place(&loader.snapshot.catalog, &namespace);
    earlier.place(&catalog, &namespace);
    // What did not parse makes the whole incomplete. Left in the snapshot, it would blank every
    // guardrail's result.
    let mut gaps = Arc::unwrap_or_clone(take(&mut loader.snapshot.unparsed));
    gaps.extend(applied.gaps().into_iter().chain(earlier.gaps()));

    let deleted = if args.prune {
        let mut kept = args.load.base(args.settings.get());
        kept.catalog = loader.snapshot.catalog.clone();
        kept.load(&mut [], kinds);
        Deleted::AllBut(kept)
    } else {
        Deleted::Manifests(earlier.manifests)
    };
    let mut proposal = Proposal::new(&loader.snapshot, applied.manifests, deleted);
    if !args.prune {
        gaps.extend(fetching(merge_into_live(&loader, &mut proposal.applied)).await);
    }
    fetching(loader.need(|snapshot| {
        proposal
            .wanted(snapshot)
            .into_iter()
            .map(|kind| (kind, Scope::All))
            .collect()
    }))
    .await;

    let (before, after) = proposal.sides(&loader.snapshot);
    gaps.extend(diff::gaps(&before).into_iter().chain(diff::gaps(&after)));
    let changes = diff::changes(&before, &after, Timestamp::now());
    print(args.output, &changes, &gaps)?;
    Ok(Truth::from(changes.is_empty()).unless(&gaps))
}

/// An apply keeps the fields that it does not name. Returns why some live objects could not be
/// read.
async fn merge_into_live(loader: &Loader, manifests: &mut [Manifest]) -> Gaps {
    let mut gaps = Gaps::new();
    for (live, manifest) in loader
        .live_versions(&*manifests)
        .await
        .into_iter()
        .zip(manifests)
    {
        match live {
            Ok(Some(live)) => manifest.value = applied_over(&live, &manifest.value),
            Ok(None) => {}
            Err(gap) => _ = gaps.insert(gap),
        }
    }
    gaps
}

fn print(format: Format, changes: &[Change], gaps: &Gaps) -> Result<()> {
    let format = match format {
        Format::Markdown => return output::print(&draw::markdown(changes, gaps)),
        Format::Table => output::Format::Table,
        Format::Json => output::Format::Json,
        Format::Yaml => output::Format::Yaml,
    };
    output::report(format, Sorted(Changes { changes }), gaps, |page| {
        draw::table(page, changes, gaps)
    })
}
