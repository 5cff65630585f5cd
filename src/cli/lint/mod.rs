//! `inforce lint`.

mod render;
mod sarif;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use k8s_openapi::jiff::Timestamp;
use rayon::prelude::*;

use super::{
    Connection,
    load::{self, asking, fetching},
    output, settings,
};
use crate::{
    base::{Name, Truth},
    finding::{Finding, Rule},
    manifest::Files,
    policy::{Context, admission::lint::wanted_schemas},
    report::{
        lint::{self, Among, Linted},
        status,
    },
    snapshot::{Authority, Scope, Snapshot},
    source::kinds,
    yaml::Detail,
};

/// Validate Istio, Kyverno, ValidatingAdmissionPolicy and inforce manifests
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  inforce lint -f policies/
  helm template ./chart | inforce lint -f - --ignore unknown-kind
  inforce lint -f policies/ --cluster -o sarif")]
pub struct Args {
    /// Files, folders or -
    #[arg(short = 'f', long = "filename", value_name = "PATH", required_unless_present = "list_rules", num_args = 1..)]
    files: Vec<PathBuf>,
    /// Also check against the cluster: its kinds, OpenAPI schemas, Kyverno's permissions, and the
    /// policies there
    #[arg(long)]
    cluster: bool,
    /// Rules to silence; for one object, use the annotation inforce.dev/ignore
    #[arg(long, value_name = "RULE,...", value_delimiter = ',')]
    ignore: Vec<Rule>,
    /// Print every rule as Markdown, and lint nothing
    #[arg(long)]
    list_rules: bool,
    /// The namespace of manifests that name none
    #[arg(short, long, value_name = "NS")]
    namespace: Option<Name>,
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

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Table,
    Json,
    Yaml,
    Sarif,
}

pub async fn run(args: Args, connection: &Connection) -> Result<Truth> {
    if args.list_rules {
        output::print(&render::rules())?;
        return Ok(Truth::Yes);
    }
    let mut files = load::read(&args.files, Detail::Fields).await?;
    ensure!(!files.is_empty(), "there is no manifest in the input");
    let linted = if args.cluster {
        against_cluster(&args, connection, &mut files).await?
    } else {
        alone(&args, &mut files)
    };
    render::report(args.output, &linted)?;
    // The process is about to end, and freeing every manifest node by node would take a while.
    std::mem::forget(files);
    Ok(linted.is_clean())
}

fn alone(args: &Args, files: &mut Files) -> Linted {
    let catalog = files.place(
        &kinds::offline_catalog(),
        args.namespace.as_deref().unwrap_or("default"),
    );
    let manifests = files.manifests.par_iter();
    let each = manifests
        .map(|manifest| lint::check(&manifest.value, &manifest.key, &catalog, None))
        .collect();
    let mut snapshot = Snapshot::new(args.settings.get(), catalog);
    snapshot.load(&mut files.manifests, status::kinds(Authority::LocalRbac));
    Linted::new(
        files,
        each,
        in_context(snapshot, files, Among::Files),
        &args.ignore,
    )
}

async fn against_cluster(
    args: &Args,
    connection: &Connection,
    files: &mut Files,
) -> Result<Linted> {
    let cluster = load::Args::cluster(args.namespace.clone());
    let (mut loader, namespace) = cluster.open(connection, args.settings.get(), &[]).await?;
    let catalog = files.place(&loader.snapshot.catalog, &namespace);
    let kinds = lint::inputs(&loader.snapshot, &files.manifests).kinds();
    fetching(loader.need(|_| kinds.iter().map(|&kind| (kind, Scope::All)).collect())).await;
    let snapshot = &loader.snapshot;
    let values = files.manifests.iter().map(|manifest| &manifest.value);
    let schemas = fetching(loader.schemas(wanted_schemas(values, &snapshot.catalog))).await;

    let each = asking(loader.evaluate(None, |oracle| {
        let cluster = lint::Cluster {
            snapshot,
            oracle: &**oracle,
            schemas: schemas.as_ref(),
        };
        let manifests = files.manifests.iter();
        manifests
            .map(|manifest| lint::check(&manifest.value, &manifest.key, &catalog, Some(cluster)))
            .collect()
    }))
    .await?;
    let mut after = snapshot.clone();
    after.propose(
        snapshot,
        &mut files.manifests,
        status::kinds(Authority::LocalRbac),
    );
    let mut linted = Linted::new(
        files,
        each,
        in_context(after, files, Among::Cluster),
        &args.ignore,
    );
    linted.gaps.extend(snapshot.unlisted(&kinds));
    linted
        .gaps
        .extend(schemas.iter().flat_map(|schemas| schemas.gaps().cloned()));
    Ok(linted)
}

fn in_context(snapshot: Snapshot, files: &Files, among: Among) -> Vec<Finding> {
    let oracle = snapshot.rbac.to_oracle();
    let findings = lint::in_context(
        Context::local(&snapshot, &oracle, Timestamp::now()),
        &files.manifests,
        among,
    );
    // As with the files, there is no time to spend on freeing it.
    std::mem::forget(snapshot);
    findings
}
