//! `inforce lint`.

mod render;

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    path::PathBuf,
    sync::Arc,
};

use anyhow::{Result, ensure};
use k8s_openapi::jiff::Timestamp;
use rayon::prelude::*;

use super::{Answer, Connection, output, world};
use crate::{
    base::Name,
    finding::{Finding, Rule, Severity},
    manifest::{Files, Manifest},
    policy::{admission, mesh},
    report::lint,
    snapshot::{Kind, Settings, Snapshot, Unreadable},
    yaml::{Detail, File},
};

/// On an object: the ids of rules to silence for it, separated by commas.
const IGNORE_ANNOTATION: &str = "inforce.dev/ignore";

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
    /// Also check against the cluster: its kinds, OpenAPI schemas, Kyverno's permissions, and the policies there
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
    #[arg(short, long, value_enum, value_name = "FORMAT", default_value = "table")]
    output: Format,
    #[command(flatten)]
    settings: Settings,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Table,
    Json,
    Yaml,
    Sarif,
}

/// An issue, and where it was written.
struct Located {
    issue: Finding,
    object: String,
    file: Arc<File>,
    range: Range<usize>,
}

pub async fn run(args: Args, connection: &Connection) -> Result<Answer> {
    if args.list_rules {
        return output::print(&render::rules()).map(|()| Answer::Yes);
    }
    let mut input = world::read(&args.files, Detail::Fields).await?;
    ensure!(!input.manifests.is_empty() || !input.broken.is_empty(), "there is no manifest in the input");
    let (issues, after, mut gaps) =
        if args.cluster { against_cluster(&args, connection, &mut input).await? } else { alone(&args, &mut input) };

    let checked = issues.iter().flatten().count();
    let mut found: Vec<(&Manifest, Finding)> = Vec::new();
    for (manifest, issues) in input.manifests.iter().zip(issues) {
        found.extend(issues.into_iter().flatten().map(|issue| (manifest, issue)));
    }
    let mut related = in_context(&after, &input.manifests, args.cluster);
    // What lint has already explained need not also be called unreadable.
    let explained: BTreeSet<_> =
        found.iter().filter(|(_, it)| it.severity == Severity::Error).map(|(it, _)| title(it)).collect();
    related.retain(|(manifest, issue)| issue.rule != Rule::Unreadable || !explained.contains(&title(manifest)));
    let silenced = |manifest: &Manifest, rule: Rule| {
        let listed = manifest.value["metadata"]["annotations"][IGNORE_ANNOTATION].as_str().unwrap_or_default();
        args.ignore.contains(&rule) || listed.split(',').any(|id| id.trim() == rule.id())
    };
    let kept = found.into_iter().chain(related).filter(|(manifest, issue)| !silenced(manifest, issue.rule));
    let mut located: Vec<Located> = kept
        .map(|(it, issue)| Located {
            object: title(it),
            file: it.file.clone(),
            range: it.span.locate(&issue.path.0),
            issue,
        })
        .collect();
    located.extend(input.broken.iter().map(|it| Located {
        issue: Finding::new(Rule::Unreadable, Default::default(), &it.cause),
        object: String::new(),
        file: it.file.clone(),
        range: it.offset..it.offset,
    }));
    located.sort_by(|a, b| (&a.file.name, a.range.start).cmp(&(&b.file.name, b.range.start)));

    gaps.extend(
        located
            .iter()
            .filter(|it| it.issue.rule == Rule::CheckFailed)
            .map(|it| it.issue.message.clone())
            .collect::<BTreeSet<_>>(),
    );
    render::report(args.output, &located, checked, &gaps, input.broken.is_empty())?;
    // An error is an answer whatever else is unknown.
    let failed = located.iter().any(|it| it.issue.severity == Severity::Error);
    // The process is about to end, and freeing every manifest node by node would take a while.
    std::mem::forget((input, after));
    Ok(if failed { Answer::No } else { Answer::of(Some(true), &gaps) })
}

fn title(manifest: &Manifest) -> String {
    format!("{}/{}", manifest.kind(), manifest.key)
}

/// Each manifest's issues, the world with the manifests in it, and what could not be read.
type Linted = (Vec<Option<Vec<Finding>>>, Snapshot, Vec<String>);

fn alone(args: &Args, input: &mut Files) -> Linted {
    let mut snapshot = Snapshot::offline(args.settings.clone(), false);
    snapshot.catalog = input.place(&snapshot.catalog, args.namespace.as_deref().unwrap_or("default"));
    let issues =
        input.manifests.par_iter().map(|it| lint::check(&it.value, &it.key, &snapshot.catalog, None)).collect();
    snapshot.load(&mut input.manifests, Kind::INPUTS);
    (issues, snapshot, Vec::new())
}

async fn against_cluster(args: &Args, connection: &Connection, input: &mut Files) -> Result<Linted> {
    let mut world = world::Args::cluster(args.namespace.clone()).open(connection, args.settings.clone(), &[]).await?;
    let catalog = input.place(&world.snapshot.catalog, &world.namespace);
    let has = |kinds: &[Kind]| {
        input.manifests.iter().any(|it| kinds.iter().any(|kind| (kind.group(), kind.name()) == (it.group(), it.kind())))
    };
    let mut kinds = if has(&[Kind::PeerAuthentication]) {
        [Kind::MTLS, &[Kind::Service, Kind::Namespace]].concat()
    } else {
        Vec::new()
    };
    let refers = has(&[Kind::Vap, Kind::VapBinding, Kind::Exception, Kind::CelException]);
    kinds.extend(if refers {
        Kind::ADMISSION
    } else if has(&[Kind::ClusterPolicy, Kind::Policy]) {
        &[Kind::KyvernoController][..]
    } else {
        &[]
    });
    world.need(&kinds, &[""]).await;

    let (schemas, unfetched) = world.schemas(input.manifests.iter().map(|it| &it.value).collect()).await;
    let check = world.evaluate(None, |snapshot, oracle| {
        let cluster = lint::Cluster { snapshot, oracle: &**oracle, schemas: Some(&schemas) };
        input.manifests.iter().map(|it| lint::check(&it.value, &it.key, &catalog, Some(cluster))).collect()
    });
    let issues = check.await?;
    let after = world.snapshot.proposing(&world.snapshot, &mut input.manifests);
    Ok((issues, after, [unfetched, world.snapshot.unlisted(&kinds)].concat()))
}

/// The findings about these manifests that depend on other objects.
fn in_context<'a>(world: &Snapshot, manifests: &'a [Manifest], whole: bool) -> Vec<(&'a Manifest, Finding)> {
    let by_title: BTreeMap<String, &Manifest> = manifests.iter().map(|it| (title(it), it)).collect();
    let scopes: BTreeSet<&str> = manifests.iter().map(|it| it.key.namespace.as_str()).collect();
    let mut findings = Vec::new();
    for scope in scopes {
        findings.extend(world.namespace(scope).map(|namespace| mesh::findings(world, namespace)).unwrap_or_default());
        findings.extend(admission::findings(world, scope, Timestamp::now()));
        for &kind in Kind::INPUTS {
            findings.extend(
                world
                    .within::<Unreadable>(kind, scope)
                    .map(|(key, cause)| Finding::new(Rule::Unreadable, kind.object(key), &cause.0)),
            );
        }
    }
    let issue = |finding: Finding| {
        let (manifest, rule) = (*by_title.get(&finding.object.to_string())?, finding.rule);
        // Files alone may be a part of what a cluster has.
        let absent =
            matches!(rule, Rule::BindingWithoutPolicy | Rule::PolicyWithoutBinding | Rule::ExceptionWithoutPolicy);
        let message = format!("{}{}", finding.message, if absent && !whole { " (among these files)" } else { "" });
        Some((manifest, Finding { message, ..finding }))
    };
    findings.into_iter().filter_map(issue).collect()
}
