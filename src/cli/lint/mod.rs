//! `inforce lint`.

mod render;
mod run;

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::{Connection, load, output, reading, settings};
use crate::{
    base::{Name, Truth},
    finding::Rule,
    report::lint::Linted,
};

/// Validate RBAC, Istio, Kyverno, ValidatingAdmissionPolicy and inforce manifests, and custom
/// resources against their CRDs
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  inforce lint -f policies/
  inforce lint -f . --exclude test --ignore unknown-kind
  inforce lint -f chart/ --values production.yaml
  inforce lint -f policies/ --cluster -o sarif")]
pub struct Args {
    /// Files, folders or -. Each kustomization and chart among them is rendered and linted in turn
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
    reading: reading::Args,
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
    let (settings, namespace) = (args.settings.get(), args.namespace.as_deref());
    let (loader, reader) = if args.cluster {
        let opened =
            load::open_cluster(connection, settings.clone(), namespace, &args.reading).await?;
        (Some(opened.loader), opened.reader)
    } else {
        (None, args.reading.reader(namespace.unwrap_or("default"))?)
    };
    let mut linted = Linted::default();
    let mut parts = Vec::new();
    for part in reader.parts(&args.files).await? {
        match part {
            Ok(part) => parts.push(part),
            Err(gap) => _ = linted.gaps.insert(gap),
        }
    }
    let is_empty = linted.gaps.is_empty() && parts.iter().all(|part| part.files.is_empty());
    if !is_empty {
        let run = run::Run::new(&parts, reader.namespace(), &args.ignore);
        match loader {
            Some(loader) => run.against_cluster(loader, &mut parts, &mut linted).await?,
            None => run.alone(&settings, &mut parts, &mut linted),
        }
    }
    reader.pass_over_other_kinds(linted.unchecked);
    reader.finish()?;
    ensure!(!is_empty, "there is no manifest in the input");

    let linted = linted.finish();
    render::report(args.output, &linted)?;
    // The process is about to end, and freeing every manifest node by node would take a while.
    std::mem::forget(parts);
    Ok(linted.is_clean())
}
