//! `inforce explain`.

mod draw;
mod traffic;

use std::collections::BTreeSet;

use anyhow::{Context as _, Result, bail, ensure};
use k8s_openapi::jiff::Timestamp;
use serde::Serialize;

use super::{
    Connection,
    load::{self, asking, fetching, read_namespaces},
    output::{Format, FormatArg, Sorted, report},
    settings,
};
use crate::{
    base::{Gaps, Key, Labels, Read, Truth, json::without_nulls},
    guardrail::GUARDRAILS,
    model::{
        core::Namespace,
        workload::{self, Workload},
    },
    policy::{
        Context,
        admission::{self, kyverno},
        mesh::{coverage, members},
        workloads::{self, SERVICES},
    },
    reach::running,
    report::{
        explain::{
            Explained, Pods, PolicyEntry, Subject, admission_notes, explain, explain_policy,
        },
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
  inforce explain -n shop svc/web --port 80
  inforce explain -n shop --labels app=web --port 8080 --from manifests/
  inforce explain -n shop --policy require-labels
  inforce explain -A")]
pub struct Args {
    /// A workload, pod or Service, such as deploy/web or svc/web
    #[arg(value_name = "KIND/NAME", conflicts_with_all = ["labels", "all_namespaces"])]
    workload: Option<String>,
    /// The labels of a pod
    #[arg(short, long, value_name = "K=V,...", value_parser = parse_labels)]
    labels: Option<Labels>,
    /// The port that the workload listens on, or with a Service the Service's port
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
    let kinds = &[status::kinds(Authority::LocalRbac), &[running::PODS.kind()]].concat();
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
    if !args.all_namespaces {
        loader.follow_revision(&namespace).await;
    }
    let subject = Subject {
        pods: match (&args.workload, args.labels) {
            (Some(workload), _) => pods_of(&loader, &namespace, workload).await?,
            (None, Some(labels)) => Pods::Labelled(labels),
            (None, None) => Pods::All,
        },
        port: args.port,
    };
    everything(&mut loader, &scope, &subject, args.output.format, gaps).await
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
    subject: &Subject,
    format: Format,
    mut gaps: Gaps,
) -> Result<Truth> {
    let authority = loader.authority();
    fetching(loader.need(|snapshot| {
        let mut wanted = selections(&status::inputs(snapshot, authority), snapshot, scope);
        if let Pods::Behind(_) = subject.pods {
            let kinds = workloads::kinds().into_iter().chain([SERVICES.kind()]);
            wanted.extend(kinds.map(|kind| (kind, scope.clone())));
        }
        if *scope != Scope::All && members::is_installed(snapshot) {
            wanted.push((running::PODS.kind(), scope.clone()));
        }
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
            .map(|namespace| explain(context, namespace, subject))
            .collect::<Result<_>>()
    }))
    .await??;
    let has_istio = snapshot.catalog.is_live() || coverage::is_in_evidence(snapshot);

    gaps.extend(items.iter().flat_map(|item| item.gaps.iter().cloned()));
    match &items[..] {
        [only] if *scope != Scope::All => {
            report(format, only, &gaps, |page| {
                draw::namespace(page, only, has_istio)
            })?;
        }
        items => report(format, Sorted(Overview { items }), &gaps, |page| {
            draw::overview(page, items, has_istio, kyverno::is_idle(snapshot))
        })?,
    }
    Ok(Truth::Yes.unless(&gaps))
}

async fn pods_of(loader: &Loader, namespace: &str, workload: &str) -> Result<Pods> {
    let (kind, name) = workload.rsplit_once('/').unwrap_or(("pods", workload));
    let resource = loader.snapshot.catalog.resolve(kind)?;
    if resource.group.is_empty() && resource.kind == "Service" {
        return Ok(Pods::Behind(name.into()));
    }
    let key = Key::new(namespace, name);
    let object = loader.get(resource, None, &key).await?;
    let object = object.with_context(|| format!("there is no {} {key}", resource.kind))?;
    ensure!(
        workload::has_containers(&object),
        "a {} has no pods of its own",
        resource.kind
    );
    Ok(Pods::Of {
        kind: resource.kind.clone(),
        name: key.name.clone(),
        spec: Workload::read(&key, &without_nulls(&object))?,
    })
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
