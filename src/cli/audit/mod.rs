//! `inforce audit`.

mod data;
mod html;
mod table;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, ensure};
use k8s_openapi::jiff::Timestamp;
use rayon::prelude::*;
use serde::Serialize;

use super::{
    Connection, indirect,
    load::{self, asking, fetching},
    output::{self, note},
    reading, settings,
    world::World,
};
use crate::{
    base::{
        Gap, Truth,
        text::{counted, join},
    },
    finding::{Finding, ObjectRef, Severity},
    manifest::Manifest,
    policy::{Context, admission::kyverno},
    reach,
    report::{
        audit::{self, Audit, Baseline, Place},
        lint::{self, Definitions},
        reach::{Destinations, Filter, who_can_reach},
        who_can::Asked,
    },
    routes::Goal,
    snapshot::{Kind, Scope, home_of},
    source::{Loader, files},
};

/// Everything that is wrong in a cluster or a repository, worst first
#[derive(clap::Args)]
#[command(after_help = "\
Without -n it takes in every namespace.

Examples:
  inforce audit
  inforce audit -o html > audit.html
  inforce audit --from clusters/production --fail-on error
  inforce audit -o yaml > accepted.yaml      and from then on: inforce audit --baseline accepted.yaml")]
pub struct Args {
    /// Every namespace, even with -n, which then only places manifests that name none
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Exit 1 if there is a finding at least this bad
    #[arg(long, value_enum, value_name = "SEVERITY", default_value = "warning")]
    fail_on: FailOn,
    /// An earlier report in JSON or YAML, whose findings are accepted
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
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
    load: load::Args,
    #[command(flatten)]
    repository: reading::RepositoryArgs,
    #[command(flatten)]
    settings: settings::Args,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum FailOn {
    Error,
    Warning,
    Info,
    Never,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Table,
    Json,
    Yaml,
    Sarif,
    Csv,
    Html,
}

/// What every form of the report states about itself.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Heading {
    time: String,
    /// Its address, or the files that stand for it.
    cluster: String,
    /// `None` for files.
    kubernetes_version: Option<String>,
    /// That of inforce.
    version: &'static str,
    namespaces: usize,
}

pub async fn run(args: Args, connection: &Connection) -> Result<Truth> {
    let baseline = args.baseline.as_deref().map(read_baseline).transpose()?;
    let World {
        loader,
        jobs,
        scope,
        doubts,
        at_sync,
    } = read(&args, connection).await?;
    let snapshot = &loader.snapshot;
    let wanted = snapshot
        .namespaces()
        .flat_map(|own| kyverno::wanted_schemas(snapshot, &own.name));
    let schemas = fetching(loader.schemas(wanted.collect())).await;
    let linted = lint_each(&loader);
    let now = Timestamp::now();
    let mut audit = asking(loader.evaluate(None, |oracle| {
        let context = Context {
            snapshot,
            oracle,
            authority: loader.authority(),
            schemas: schemas.as_ref(),
            now,
        };
        let executors = match &at_sync {
            Some(snapshot) => jobs.check(snapshot, &snapshot.rbac),
            None => jobs.check(snapshot, &**oracle),
        };
        Audit::of(context, &scope, &executors, &linted)
    }))
    .await?;
    audit.gaps.extend(jobs.gaps.iter().chain(&doubts).cloned());
    audit
        .gaps
        .extend(schemas.iter().flat_map(|own| own.gaps().cloned()));
    locate(&mut audit, loader.manifests());
    if let Some(stale) = baseline
        .map(|own| own.apply_to(&mut audit))
        .filter(|stale| *stale > 0)
    {
        note(format_args!(
            "{} of the baseline no longer found",
            counted(stale, "finding")
        ));
    }

    let heading = Heading {
        time: now.strftime("%Y-%m-%dT%H:%M:%SZ").to_string(),
        cluster: loader
            .address()
            .map_or_else(|| files_in_words(&args.load.from), String::from),
        kubernetes_version: loader.version().await,
        version: env!("CARGO_PKG_VERSION"),
        namespaces: if scope == Scope::All {
            snapshot.namespaces().count()
        } else {
            1
        },
    };
    print(args.output, &heading, &audit, &loader, &scope)?;
    Ok(audit.is_clean_of(match args.fail_on {
        FailOn::Error => Some(Severity::Error),
        FailOn::Warning => Some(Severity::Warning),
        FailOn::Info => Some(Severity::Info),
        FailOn::Never => None,
    }))
}

fn read_baseline(path: &Path) -> Result<Baseline> {
    let what = "a baseline is what inforce audit -o json or -o yaml prints";
    Baseline::read(files::document(path)?).with_context(|| format!("{}: {what}", path.display()))
}

async fn read(args: &Args, connection: &Connection) -> Result<World> {
    let settings = args.settings.get();
    // Only the diagrams need the running pods.
    let mut drawn = Vec::new();
    if args.output == Format::Html {
        drawn = reach::command_inputs().kinds();
    }
    let with_drawn = |mut kinds: Vec<Kind>| {
        kinds.extend(Vec::from_iter(
            drawn.iter().filter(|own| !kinds.contains(own)),
        ));
        kinds
    };
    if !args.load.from.is_empty() {
        let kinds = with_drawn(audit::kinds_of_files());
        let world = World::of_files(
            &args.load,
            &args.repository,
            args.all_namespaces,
            settings,
            &kinds,
        )
        .await?;
        if let Scope::Namespace(name) = &world.scope {
            let mut manifests = world.loader.manifests().iter();
            let is_there = |own: &Manifest| {
                home_of(&own.key) == name || (own.kind() == "Namespace" && own.key.name == *name)
            };
            ensure!(
                manifests.any(is_there),
                "the files have nothing in the namespace {name}"
            );
        }
        return Ok(world);
    }

    let mut loader = args.load.open_cluster(connection, settings).await?.loader;
    let namespace = args.load.namespace.clone().filter(|_| !args.all_namespaces);
    let scope = namespace.map_or(Scope::All, Scope::Namespace);
    let kinds = with_drawn(audit::kinds());
    fetching(loader.need(|_| kinds.iter().map(|&kind| (kind, Scope::All)).collect())).await;
    load::read_namespaces(&mut loader, &scope).await?;
    let admins = Asked {
        goal: Goal::ClusterAdmin,
        namespace: Some("".into()),
    };
    indirect::read(&mut loader, &admins).await;
    Ok(World::of_cluster(loader, scope).await)
}

/// What the API server or a controller would refuse. A cluster has no manifests.
fn lint_each(loader: &Loader) -> Vec<Finding> {
    let manifests = loader.manifests();
    let mut definitions = Definitions::default();
    definitions.add_crds(manifests.iter().map(|own| &own.value));
    let check = |own| lint::check_manifest(own, &definitions, &loader.snapshot.catalog, None);
    manifests
        .par_iter()
        .filter_map(check)
        .flatten_iter()
        .collect()
}

fn locate(audit: &mut Audit, manifests: &[Manifest]) {
    let objects = audit
        .findings
        .iter()
        .map(|own| (own.finding.object.clone(), None));
    let mut written: BTreeMap<ObjectRef, Option<&Manifest>> = objects.collect();
    for manifest in manifests {
        written
            .entry(manifest.object())
            .and_modify(|own| *own = Some(manifest));
    }
    for entry in &mut audit.findings {
        let manifest = written.get(&entry.finding.object).copied().flatten();
        entry.place = manifest.map(|Manifest { file, span, .. }| Place {
            file: file.name.clone(),
            line: file.line(span.locate(&entry.finding.path.0).start).0,
        });
    }
}

fn files_in_words(paths: &[PathBuf]) -> String {
    format!(
        "files: {}",
        join(paths.iter().map(|path| path.display()), ", ")
    )
}

fn print(
    format: Format,
    heading: &Heading,
    audit: &Audit,
    loader: &Loader,
    scope: &Scope,
) -> Result<()> {
    let as_data = |format| {
        output::report(
            format,
            data::Report::new(heading, audit),
            &audit.gaps,
            |page| table::draw(page, heading, audit),
        )
    };
    match format {
        Format::Table => return as_data(output::Format::Table),
        Format::Json => return as_data(output::Format::Json),
        Format::Yaml => return as_data(output::Format::Yaml),
        Format::Sarif => output::data(output::Format::Json, &data::sarif(heading, audit))?,
        Format::Csv => output::print(&data::csv(heading, audit)?)?,
        Format::Html => {
            let destinations = match scope {
                Scope::Namespace(name) => Destinations::Namespace(name.clone()),
                Scope::All | Scope::Cluster => Destinations::All,
            };
            let snapshot = &loader.snapshot;
            let unread = snapshot
                .gaps(&reach::command_inputs().kinds(), &Scope::All)
                .pop_first();
            let connections = match unread {
                Some(gap) => Err(gap),
                None => who_can_reach(snapshot, &destinations, Filter::default()).map_err(Gap::new),
            };
            output::print_verbatim(&html::page(heading, audit, &connections))?;
        }
    }
    output::incomplete(&audit.gaps);
    Ok(())
}

impl Heading {
    /// Such as `2027-01-04T09:00:00Z, https://k8s.example.com (Kubernetes v1.34.3), 12 namespaces, inforce 0.2.0`.
    fn line(&self) -> String {
        let Self {
            time,
            cluster,
            version,
            ..
        } = self;
        let server = self
            .kubernetes_version
            .as_ref()
            .map(|own| format!(" (Kubernetes {own})"));
        let namespaces = counted(self.namespaces, "namespace");
        format!(
            "{time}, {cluster}{}, {namespaces}, inforce {version}",
            server.unwrap_or_default()
        )
    }
}

/// Such as `2 errors, 1 warning`.
fn summary(audit: &Audit) -> String {
    let severities = [
        (Severity::Error, "error"),
        (Severity::Warning, "warning"),
        (Severity::Info, "note"),
    ];
    let counts = severities.map(|(severity, noun)| (audit.count(severity), noun));
    let counts = counts.into_iter().filter(|(count, _)| *count > 0);
    let mut summary = match (audit.findings.is_empty(), audit.gaps.is_empty()) {
        (true, true) => "Clean".into(),
        (true, false) => "Nothing found".into(),
        (false, _) => join(counts.map(|(count, noun)| counted(count, noun)), ", "),
    };
    if !audit.accepted.is_empty() {
        summary += &format!(", apart from {} in the baseline", audit.accepted.len());
    }
    if !audit.gaps.is_empty() {
        summary += ", but the audit is incomplete";
    }
    summary
}
