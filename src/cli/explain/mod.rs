//! `inforce explain`.

mod draw;

use std::collections::BTreeSet;

use anyhow::{Context as _, Result, bail, ensure};
use k8s_openapi::jiff::Timestamp;
use serde::Serialize;

use super::{
    Connection,
    load::{self, asking, fetching},
    output::{Format, FormatArg, Sorted, report},
    settings,
};
use crate::{
    base::{Gaps, Key, Labels, Truth},
    guardrail::GUARDRAILS,
    model::core::Namespace,
    policy::{
        Context,
        admission::{self, kyverno},
    },
    report::{
        explain::{Explained, Pod, PolicyEntry, admission_notes, explain, explain_policy},
        status,
    },
    snapshot::{Authority, Inputs, Kind, NAMESPACES, RBAC, Scope, Snapshot},
    source::Loader,
};

/// What is in force in a namespace, or for one workload, and why
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  inforce explain -n shop
  inforce explain -n shop deploy/web
  inforce explain -n shop --labels app=web --port 8080 --from manifests/
  inforce explain -n shop --policy require-labels
  inforce explain -A")]
pub struct Args {
    /// A pod or workload, such as deploy/web, whose labels and ports are used
    #[arg(value_name = "KIND/NAME", conflicts_with_all = ["labels", "all_namespaces"])]
    workload: Option<String>,
    /// The labels of a pod
    #[arg(short, long, value_name = "K=V,...", value_parser = parse_labels)]
    labels: Option<Labels>,
    /// The port that the workload listens on: a Service's targetPort
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    port: Option<u16>,
    /// Say only whether this admission policy applies, and if not, why not
    #[arg(long, value_name = "[KIND/]NAME")]
    policy: Option<String>,
    /// Every namespace
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
    #[command(flatten)]
    load: load::Args,
    #[command(flatten)]
    output: FormatArg,
    #[command(flatten)]
    settings: settings::Args,
}

#[derive(Serialize)]
struct Overview<'a> {
    items: &'a [Explained],
}

#[derive(Serialize)]
struct Policies<'a> {
    policies: &'a [PolicyEntry],
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    notes: &'a BTreeSet<String>,
}

fn parse_labels(text: &str) -> Result<Labels, String> {
    let mut labels = Labels::new();
    for pair in text.split(',').filter(|pair| !pair.trim().is_empty()) {
        let (key, value) = pair
            .split_once('=')
            .ok_or_else(|| format!("write {pair} as key=value"))?;
        labels.insert(key.trim().into(), value.trim().into());
    }
    Ok(labels)
}

pub async fn run(args: Args, connection: &Connection) -> Result<Truth> {
    let kinds = status::kinds(Authority::LocalRbac);
    let (mut loader, namespace) = args
        .load
        .open(connection, args.settings.get(), kinds)
        .await?;
    let scope = if args.all_namespaces {
        Scope::All
    } else {
        Scope::of(&namespace)
    };
    let gaps = fetching(read_namespaces(&mut loader, &scope)).await?;
    if let Some(policy) = &args.policy {
        fetching(loader.need(|snapshot| selections(&admission::inputs(), snapshot, &scope))).await;
        return policy_only(&loader.snapshot, &scope, policy, args.output.format, gaps);
    }
    let mut pod = match &args.workload {
        Some(workload) => pod_of(&loader, &namespace, workload).await?,
        None => Pod {
            labels: args.labels,
            ..Pod::default()
        },
    };
    if let Some(port) = args.port {
        pod = pod.on_port(port);
    }
    everything(&mut loader, &scope, &pod, args.output.format, gaps).await
}

/// Returns what is missing of the files, or of the namespaces themselves.
async fn read_namespaces(loader: &mut Loader, scope: &Scope) -> Result<Gaps> {
    loader
        .need(|_| vec![(NAMESPACES.kind(), scope.clone())])
        .await;
    let snapshot = &mut loader.snapshot;
    let mut gaps = snapshot.gaps(&[NAMESPACES.kind()], scope);
    if let Scope::Namespace(name) = scope {
        let is_missing =
            snapshot.catalog.is_live() && gaps.is_empty() && snapshot.namespace(name).is_none();
        ensure!(!is_missing, "the cluster has no namespace {name}");
        snapshot.imply(name);
    }
    gaps.extend(snapshot.unparsed.iter().cloned());
    Ok(gaps)
}

fn namespaces<'a>(snapshot: &'a Snapshot, scope: &'a Scope) -> impl Iterator<Item = &'a Namespace> {
    let selected = snapshot
        .all(&NAMESPACES)
        .filter(|(key, _)| NAMESPACES.kind().is_in(scope, key));
    selected.map(|(_, namespace)| namespace)
}

fn selections(inputs: &Inputs, snapshot: &Snapshot, scope: &Scope) -> Vec<(Kind, Scope)> {
    if let Scope::Namespace(name) = scope {
        return inputs.selections(snapshot, name);
    }
    let names: Vec<&str> = snapshot
        .namespaces()
        .map(|namespace| namespace.name.as_str())
        .collect();
    inputs
        .kinds_for(snapshot, &names)
        .into_iter()
        .map(|kind| (kind, Scope::All))
        .collect()
}

async fn everything(
    loader: &mut Loader,
    scope: &Scope,
    pod: &Pod,
    format: Format,
    mut gaps: Gaps,
) -> Result<Truth> {
    let authority = loader.authority();
    fetching(loader.need(|snapshot| {
        let mut wanted = selections(&status::inputs(snapshot, authority), snapshot, scope);
        // RBAC names the binding behind a failed assertion. No verdict rests on it, so a refusal is
        // no gap.
        if snapshot.count(GUARDRAILS.kind()) > 0 {
            wanted.extend(RBAC.map(|kind| (kind, scope.clone())));
        }
        wanted
    }))
    .await;
    let snapshot = &loader.snapshot;
    let wanted = namespaces(snapshot, scope)
        .flat_map(|namespace| kyverno::wanted_schemas(snapshot, &namespace.name));
    let schemas = fetching(loader.schemas(wanted.collect())).await;
    let now = Timestamp::now();
    let items: Vec<Explained> = asking(loader.evaluate(None, |oracle| {
        let context = Context {
            snapshot,
            oracle,
            authority,
            schemas: schemas.as_ref(),
            now,
        };
        namespaces(snapshot, scope)
            .map(|namespace| explain(context, namespace, pod))
            .collect()
    }))
    .await?;

    gaps.extend(items.iter().flat_map(|item| item.gaps.iter().cloned()));
    match &items[..] {
        [only] if *scope != Scope::All => {
            report(format, only, &gaps, |page| {
                draw::namespace(page, only, pod.labels.as_ref())
            })?;
        }
        items => report(format, Sorted(Overview { items }), &gaps, |page| {
            draw::overview(page, items, kyverno::is_idle(snapshot))
        })?,
    }
    Ok(Truth::Yes.unless(&gaps))
}

async fn pod_of(loader: &Loader, namespace: &str, workload: &str) -> Result<Pod> {
    let (kind, name) = workload.rsplit_once('/').unwrap_or(("pods", workload));
    let resource = loader.snapshot.catalog.resolve(kind)?;
    let key = Key::new(namespace, name);
    let object = loader.get(resource, None, &key).await?;
    let object = object.with_context(|| format!("there is no {} {key}", resource.kind))?;
    Pod::of(&object)?.with_context(|| format!("a {} has no pods of its own", resource.kind))
}

fn policy_only(
    snapshot: &Snapshot,
    scope: &Scope,
    policy: &str,
    format: Format,
    mut gaps: Gaps,
) -> Result<Truth> {
    let inputs = admission::inputs();
    let now = Timestamp::now();
    let mut policies = Vec::new();
    let mut notes = BTreeSet::new();
    for namespace in namespaces(snapshot, scope) {
        gaps.extend(inputs.gaps(snapshot, &namespace.name));
        policies.extend(explain_policy(snapshot, namespace, policy, now));
        notes.extend(admission_notes(snapshot, namespace));
    }
    // A policy that was not found may be of a kind that could not be listed.
    if !policies.is_empty() {
        gaps = &gaps - &admission::withheld(snapshot);
    } else if gaps.is_empty() {
        bail!("there is no admission policy {policy} at cluster scope or in this namespace");
    }
    report(
        format,
        Sorted(Policies {
            policies: &policies,
            notes: &notes,
        }),
        &gaps,
        |page| draw::policies(page, &policies, &notes),
    )?;
    Ok(Truth::from(policies.iter().any(|entry| entry.applies)).unless(&gaps))
}
