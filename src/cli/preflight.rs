//! `inforce preflight`.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::{
    Connection,
    load::{self, Opened, asking, fetching},
    output::{self, DIM, FormatArg, Page, Sorted, plain, report, styled, verdict, warn},
    question::Who,
};
use crate::{
    base::{Gap, Gaps, Key, Name, Truth, field, split_api_version},
    crd::{API_VERSION, effective_policy::Action},
    manifest::Manifest,
    model::Settings,
    policy::admission::vap::{ParamScope, Params},
    rbac::Identity,
    report::preflight::{self, Apply, NOT_EVALUATED, Outcome, Preflight, executor_for},
    source::Loader,
};

/// Whether an apply would go through: access, escalation and ValidatingAdmissionPolicies
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  inforce preflight -f app.yaml --as system:serviceaccount:shop:deployer
  inforce preflight -f app.yaml --executor shop/deploy --fix | kubectl apply -f -
  inforce preflight -f app.yaml --as jane --from cluster/ -o json")]
pub struct Args {
    /// What would be applied: files, folders or -
    #[arg(short = 'f', long = "filename", value_name = "PATH", required = true, num_args = 1..)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    who: Who,
    /// Ask as the service account of this Executor
    #[arg(long, value_name = "NS/NAME", conflicts_with = "user")]
    executor: Option<String>,
    /// How the objects would be written
    #[arg(long, value_enum, default_value = "apply")]
    method: Method,
    /// Print instead the smallest Roles and bindings that supply the missing rights
    #[arg(long, conflicts_with = "emit_executor")]
    fix: bool,
    /// Print instead an Executor that keeps watching the rights to apply these objects
    #[arg(long)]
    emit_executor: bool,
    #[command(flatten)]
    load: load::Args,
    #[command(flatten)]
    output: FormatArg,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Method {
    /// kubectl apply: get, then create or patch
    Apply,
    /// kubectl apply --server-side: patch, and create for a new object
    ServerSide,
    /// kubectl create, or kubectl replace if it exists: create, or get and update
    Replace,
}

impl From<Method> for preflight::Method {
    fn from(method: Method) -> Self {
        match method {
            Method::Apply => Self::Apply,
            Method::ServerSide => Self::ServerSide,
            Method::Replace => Self::Replace,
        }
    }
}

pub async fn run(args: Args, connection: &Connection) -> Result<Truth> {
    let kinds = preflight::kinds();
    let Opened {
        mut loader,
        namespace,
        reader,
    } = args
        .load
        .open_for_more(connection, Settings::default(), &kinds)
        .await?;
    let (who, own) = match &args.executor {
        Some(executor) => (account_of(&loader, &namespace, executor).await?, None),
        None => args.who.resolve(&loader).await?,
    };
    let mut files = reader.world(&args.files, None).await?;
    files.place(&loader.snapshot.catalog, reader.namespace());
    reader.finish()?;
    ensure!(!files.is_empty(), "there is no manifest in the input");
    let mut gaps = files.gaps();
    if args.emit_executor {
        if let Some(gap) = gaps.pop_first() {
            return Err(gap.into());
        }
        output::manifests([Sorted(executor_for(&who, &files.manifests)?)])?;
        return Ok(Truth::Yes);
    }

    gaps.extend(fetching(read_inputs(&mut loader, &files.manifests)).await);
    let live = fetching(loader.live_versions(&files.manifests)).await;
    let mut arriving = loader.snapshot.clone();
    arriving.propose(&loader.snapshot, &files.manifests, &kinds);
    let mut apply = Apply::new(&who, args.method.into(), &loader.snapshot, &arriving);
    for (manifest, live) in files.manifests.iter().zip(live) {
        apply.add(manifest, live);
    }
    let mut params = Params::new();
    for scope in apply.wanted_params() {
        let found = fetching(read_params(&loader, &scope)).await;
        params.insert(scope, found);
    }
    let outcomes = asking(loader.evaluate(own, |oracle| apply.check(&params, oracle))).await?;
    let result = Preflight::new(&who, outcomes, &gaps);

    if args.fix {
        return print_fix(&apply, &result, gaps);
    }
    for namespace in apply.guessed_namespaces() {
        warn(format_args!(
            "Namespace {namespace} is not among the files, so it is taken to have no labels"
        ));
    }
    report(args.output.format, Sorted(&result), &gaps, |page| {
        draw(page, &who, &result)
    })?;
    Ok(result.allowed)
}

async fn account_of(loader: &Loader, namespace: &str, executor: &str) -> Result<Identity> {
    let (namespace, name) = executor.split_once('/').unwrap_or((namespace, executor));
    let resource = loader
        .snapshot
        .catalog
        .of_manifest(API_VERSION, "Executor")?;
    let object = loader
        .get(resource, None, &Key::new(namespace, name))
        .await?;
    let object = object.with_context(|| format!("there is no Executor {namespace}/{name}"))?;
    let account: Name = field(&object, "spec.serviceAccountName")?;
    Ok(Identity::service_account(namespace, &account))
}

/// Reads what the manifests are judged by. Returns what is missing of it.
async fn read_inputs(loader: &mut Loader, manifests: &[Manifest]) -> Gaps {
    let authority = loader.authority();
    loader
        .need(|snapshot| preflight::selections(snapshot, manifests, authority))
        .await;
    let snapshot = &loader.snapshot;
    let mut gaps = Gaps::clone(&snapshot.unparsed);
    for (kind, scope) in preflight::selections(snapshot, manifests, authority) {
        gaps.extend(snapshot.gaps(&[kind], &scope));
    }
    gaps
}

async fn read_params(
    loader: &Loader,
    ParamScope {
        api_version,
        kind,
        key,
    }: &ParamScope,
) -> Result<Vec<Value>, Gap> {
    let resource = loader.snapshot.catalog.of_manifest(api_version, kind)?;
    if key.name.is_empty() {
        return loader.list(resource, &key.namespace).await;
    }
    let (_, version) = split_api_version(api_version);
    Ok(Vec::from_iter(
        loader.get(resource, Some(version), key).await?,
    ))
}

fn print_fix(apply: &Apply<'_>, result: &Preflight<'_>, mut gaps: Gaps) -> Result<Truth> {
    output::manifests(apply.fix(&result.objects).into_iter().map(Sorted))?;
    for outcome in &result.objects {
        gaps.extend(
            outcome
                .access
                .unknown
                .iter()
                .chain(&outcome.escalation.unknown)
                .cloned(),
        );
    }
    output::incomplete(&gaps);
    for outcome in &result.objects {
        for why in outcome.admission.messages.iter().chain(&outcome.errors) {
            warn(format_args!(
                "no right would help {} {}: {why}",
                outcome.kind, outcome.name
            ));
        }
    }
    Ok(Truth::from(result.allowed == Truth::Yes).unless(&gaps))
}

fn draw(page: &mut Page, who: &Identity, result: &Preflight<'_>) {
    for outcome in &result.objects {
        draw_outcome(page, outcome);
    }
    let would = match result.allowed {
        Truth::Yes => "would",
        Truth::No => "would not",
        Truth::Unknown(_) => "may or may not",
    };
    page.section(format_args!(
        "As {}, this {would} go through.",
        who.subject()
    ));
    page.line([styled(
        DIM,
        format_args!("Not evaluated: {}.", NOT_EVALUATED.join(", ")),
    )]);
}

fn draw_outcome(page: &mut Page, outcome: &Outcome) {
    let Outcome {
        kind,
        access,
        escalation,
        admission,
        ..
    } = outcome;
    let operation = outcome.operation.unwrap_or("write").to_lowercase();
    let key = Key::new(outcome.namespace.clone(), outcome.name.clone());
    page.line([
        verdict(outcome.allowed.known(), "ok", "refused"),
        plain(format_args!(": {operation} {kind} {key}")),
    ]);
    for action in &access.missing {
        page.detail("access", format_args!("may not {action}"));
    }
    for why in &escalation.missing {
        page.detail("escalation", why);
    }
    for failure in &admission.failures {
        let label = match failure.action {
            Action::Deny => "admission",
            Action::Warn => "warning",
            _ => "audit",
        };
        page.detail(
            label,
            format_args!(
                "{} (policy {}, binding {})",
                failure.message, failure.policy, failure.binding
            ),
        );
    }
    for error in &outcome.errors {
        page.detail("error", error);
    }
    for gap in access
        .unknown
        .iter()
        .chain(&escalation.unknown)
        .chain(&admission.unknown)
    {
        page.detail("unknown", gap);
    }
}
