//! `inforce explain`.

mod draw;

use anyhow::{Context, Result, anyhow, bail};
use k8s_openapi::jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    Answer, Connection,
    output::Format,
    report,
    world::{self, Loader},
};
use crate::{
    base::{Key, Labels, Name, field},
    crd::{effective_policy::EffectivePolicyStatus, executor, guardrail::Verdict, status::ready},
    effective::{self, Facts},
    finding::Rule,
    model::core::Namespace,
    policy::{
        admission,
        mesh::{self, chain::Level},
    },
    snapshot::{Kind, Settings, Snapshot},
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
    world: world::Args,
    #[arg(short, long, value_enum, value_name = "FORMAT", default_value = "table", help = "The output format")]
    output: Format,
    #[command(flatten)]
    settings: Settings,
}

#[derive(Serialize)]
struct Explained {
    namespace: Name,
    #[serde(flatten)]
    status: EffectivePolicyStatus,
    /// The levels that led to `mtls.mode`.
    chain: Vec<Level>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notes: Vec<String>,
}

fn parse_labels(text: &str) -> Result<Labels, String> {
    let label = |pair: &str| pair.split_once('=').map(|(key, value)| (key.trim().into(), value.trim().into()));
    text.split(',')
        .filter(|pair| !pair.trim().is_empty())
        .map(|pair| label(pair).ok_or_else(|| format!("write {pair} as key=value")))
        .collect()
}

pub async fn run(args: Args, connection: &Connection) -> Result<Answer> {
    let mut world = args.world.open(connection, args.settings.clone(), Kind::INPUTS).await?;
    let name = world.namespace.clone();
    read(&mut world, if args.all_namespaces { "" } else { &name }, args.policy.is_some()).await?;
    let mut gaps = world.broken.clone();
    let wanted = |namespace: &&Namespace| args.all_namespaces || namespace.name == name;
    if let Some(policy) = &args.policy {
        return explain_policy(&world.snapshot, world.snapshot.namespaces().filter(wanted), policy, args.output, gaps);
    }
    let (labels, ports) = match &args.workload {
        Some(workload) => pod_of(&world, workload).await.map(|(labels, ports)| (Some(labels), ports))?,
        None => (args.labels.clone().or(args.port.map(|_| Labels::new())), Vec::new()),
    };
    let ports = args.port.map_or(ports, |port| vec![port]);

    let snapshot = &world.snapshot;
    let policies = snapshot
        .namespaces()
        .filter(wanted)
        .flat_map(|it| effective::linted(snapshot, &it.name))
        .map(|(_, policy)| policy);
    let ((schemas, unfetched), now) = (world.schemas(policies.collect()).await, Timestamp::now());
    let statuses = world.evaluate(None, |snapshot, oracle| {
        let status = |it: &Namespace| {
            let facts = Facts::new(snapshot, it, oracle, now).with_schemas(&schemas);
            (facts.status(), facts.gaps())
        };
        snapshot.namespaces().filter(wanted).map(status).collect::<Vec<_>>()
    });
    gaps.extend(unfetched.into_iter().chain(snapshot.gaps(&[Kind::Namespace], &[])));
    let (shared, mut items) = (gaps.clone(), Vec::new());
    for (namespace, (mut status, own)) in snapshot.namespaces().filter(wanted).zip(statuses.await?) {
        let own = [shared.clone(), own, unanswered(&status, &world)].concat();
        status.conditions = vec![ready(&own)];
        gaps.extend(own);
        let resolved = snapshot.mesh(&namespace.name).and_then(|membership| membership.resolved());
        if let (Some(mtls), Some(resolved), Some(labels)) = (&mut status.mtls, resolved, &labels) {
            let setting = resolved.lookup(labels, args.port);
            (mtls.mode, mtls.source) = (setting.mode, setting.source_name());
        }
        let chain =
            resolved.map(|_| mesh::chain::chain(snapshot, namespace, labels.as_ref(), &ports)).unwrap_or_default();
        items.push(Explained {
            namespace: namespace.name.clone(),
            notes: notes(snapshot, namespace, &status),
            status,
            chain,
        });
    }
    gaps.sort();
    gaps.dedup();
    match &items[..] {
        [only] if !args.all_namespaces => {
            report(args.output, only, &gaps, |page| draw::namespace(page, only, snapshot, labels.as_ref()))?
        }
        _ => report(args.output, json!({"items": items}), &gaps, |page| draw::overview(page, &items))?,
    }
    Ok(Answer::of(Some(true), &gaps))
}

/// What was assumed, and where else to look.
fn notes(snapshot: &Snapshot, namespace: &Namespace, status: &EffectivePolicyStatus) -> Vec<String> {
    let (name, elsewhere) = (&namespace.name, effective::CLUSTER_FINDINGS_NAMESPACE);
    let has = |kind: Kind| !snapshot.objects(kind).is_empty();
    let has_kyverno = [Kind::ClusterPolicy, Kind::Policy].iter().chain(Kind::CEL_POLICIES).any(|&kind| has(kind));
    let notes = [
        (namespace.implied, format!("Namespace {name} itself was not read, so it is taken to have no labels.")),
        (
            has_kyverno && !has(Kind::KyvernoConfig),
            "Kyverno's ConfigMap was not found, so no namespace is taken to be exempt.".into(),
        ),
        (
            (has(Kind::Exception) || has(Kind::CelException)) && !has(Kind::KyvernoController),
            "Kyverno's Deployment was not found, so every PolicyException is taken to count.".into(),
        ),
        (
            name != elsewhere && status.admission.iter().any(|it| it.kind == Kind::ClusterPolicy.name()),
            format!("Findings about cluster-scoped policies are shown for the namespace {elsewhere}."),
        ),
    ];
    notes.into_iter().filter_map(|(applies, note)| applies.then_some(note)).collect()
}

/// Reads what decides one namespace, or all of them for `""`.
async fn read(world: &mut Loader, namespace: &str, admission_only: bool) -> Result<()> {
    if namespace.is_empty() {
        world.need(&[Kind::Namespace], &[""]).await;
    } else {
        world.need_namespaces(&[namespace]).await;
        if world.is_cluster()
            && world.snapshot.is_live(&[Kind::Namespace])
            && world.snapshot.namespace(namespace).is_none()
        {
            bail!("the cluster has no namespace {namespace}");
        }
        world.snapshot.edit(|edit| edit.imply(namespace));
    }
    let (exceptions, own): (Vec<Kind>, Vec<Kind>) =
        Kind::ADMISSION.iter().partition(|kind| kind.name() == "PolicyException");
    world.need(&exceptions, &[""]).await;
    // An exception's findings depend on policies in other namespaces.
    let has_exceptions = exceptions.iter().any(|&kind| world.snapshot.objects_in(kind, namespace).next().is_some());
    world.need(&own, &[if has_exceptions { "" } else { namespace }]).await;
    if admission_only {
        return Ok(());
    }
    world.need(&[Kind::MeshConfig, Kind::Service, Kind::Executor, Kind::Guardrail], &[namespace]).await;
    let root = mesh::root_namespace(&world.snapshot).to_owned();
    let scopes = if namespace.is_empty() { vec![""] } else { vec![namespace, &root] };
    world.need(&[Kind::PeerAuthentication, Kind::AuthorizationPolicy, Kind::RequestAuthentication], &scopes).await;
    let config = world.snapshot.only::<crate::model::istio::MeshConfig>(Kind::MeshConfig);
    if !namespace.is_empty() && config.is_some_and(|config| !config.discovery_selectors.is_empty()) {
        world.need_namespaces(&[&root]).await;
    }
    // Local RBAC is needed only for the escalation check, and to name the binding behind a failed assertion.
    let snapshot = &world.snapshot;
    let escalates = snapshot
        .all::<executor::Stored>(Kind::Executor)
        .any(|(_, it)| it.requirements.as_ref().is_ok_and(|requirements| requirements.hands_out_rights()));
    if escalates || !snapshot.objects(Kind::Guardrail).is_empty() {
        world.need(Kind::RBAC, &[if escalates { "" } else { namespace }]).await;
    }
    Ok(())
}

/// Questions that got no answer, or an answer from RBAC that was not all readable.
fn unanswered(status: &EffectivePolicyStatus, world: &Loader) -> Vec<String> {
    let mut gaps = Vec::new();
    if !world.is_cluster() && (!status.executors.is_empty() || !status.guardrails.is_empty()) {
        gaps.extend(world.snapshot.gaps_anywhere(Kind::RBAC));
    }
    let executors = status.executors.iter().filter(|it| it.authorized.is_none());
    gaps.extend(executors.map(|it| format!("Executor {} could not be checked in full: it names an unknown kind, or you may not create subjectaccessreviews", it.name)));
    let errors = status.guardrails.iter().filter(|it| it.result == Verdict::Error);
    gaps.extend(errors.map(|it| {
        format!("Guardrail {} could not be evaluated: {}", it.name, it.message.as_deref().unwrap_or_default())
    }));
    gaps.extend(status.findings.iter().filter(|it| it.rule == Rule::CheckFailed.id()).map(|it| it.message.clone()));
    gaps
}

/// The labels and container ports of a workload's pods.
async fn pod_of(world: &Loader, workload: &str) -> Result<(Labels, Vec<u16>)> {
    let (kind, name) = workload.rsplit_once('/').unwrap_or(("pods", workload));
    let (resource, key) = (world.snapshot.catalog.resolve(kind)?, Key::new(world.namespace.clone(), name));
    let object = world.get(resource, None, &key).await.map_err(|why| anyhow!(why))?;
    let object = object.with_context(|| format!("there is no {} {key}", resource.kind))?;
    let templates =
        ["/spec/jobTemplate/spec/template", "/spec/template", ""].into_iter().filter_map(|path| object.pointer(path));
    let pod = templates
        .into_iter()
        .find(|it| it["spec"]["containers"].is_array())
        .with_context(|| format!("a {} has no pods of its own", resource.kind))?;
    let items = |value: &'_ Value| value.as_array().cloned().unwrap_or_default();
    let ports = items(&pod["spec"]["containers"]).into_iter().flat_map(|container| items(&container["ports"]));
    let mut ports: Vec<u16> = ports.filter_map(|port| port["containerPort"].as_u64()?.try_into().ok()).collect();
    ports.sort_unstable();
    ports.dedup();
    Ok((field(pod, "metadata.labels")?, ports))
}

fn explain_policy<'a>(
    snapshot: &Snapshot,
    namespaces: impl Iterator<Item = &'a Namespace>,
    policy: &str,
    format: Format,
    mut gaps: Vec<String>,
) -> Result<Answer> {
    let (kind, name) = policy.split_once('/').map_or((None, policy), |(kind, name)| (Some(kind), name));
    let (now, mut found) = (Timestamp::now(), Vec::new());
    for namespace in namespaces {
        gaps.extend(snapshot.gaps(&[Kind::ADMISSION, &[Kind::Namespace]].concat(), &[&namespace.name]));
        let applicabilities = admission::applicabilities(snapshot, namespace, now).into_iter();
        let named =
            applicabilities.filter(|it| it.name == name && kind.is_none_or(|kind| kind.eq_ignore_ascii_case(it.kind)));
        found.extend(named.map(|applicability| (&namespace.name, applicability)));
    }
    gaps.sort();
    gaps.dedup();
    if found.is_empty() && gaps.is_empty() {
        bail!("there is no admission policy {policy} at cluster scope or in this namespace");
    }
    let entry = |(namespace, it): &(&Name, admission::Applicability)| {
        let why = it.why_not();
        json!({"namespace": namespace, "kind": it.kind, "name": it.name, "applies": why.is_none(), "reason": why, "admission": it.entries().collect::<Vec<_>>()})
    };
    report(format, json!({"policies": found.iter().map(entry).collect::<Vec<_>>()}), &gaps, |page| {
        draw::applicabilities(page, &found)
    })?;
    Ok(Answer::of(Some(found.iter().any(|(_, applicability)| applicability.why_not().is_none())), &gaps))
}
