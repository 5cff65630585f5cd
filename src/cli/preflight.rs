//! `inforce preflight`.

use std::{collections::BTreeSet, path::PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Value, json};

use super::{
    Answer, Connection,
    output::{self, BAD, DIM, Format, GOOD, ODD, Page, plain, styled},
    question::Who,
    report,
    world::{self, Loader},
};
use crate::{
    base::{Key, Name, field},
    crd::{effective_policy::Action, executor::ExecutorSpec},
    manifest::Manifest,
    policy::{
        admission::verdict::{ParamScope, Params, Validator},
        executor::identity_of,
    },
    rbac::Identity,
    report::preflight::{Apply, Method, NOT_EVALUATED, Outcome, Write, all_of},
    snapshot::{Kind, Settings},
    yaml::Detail,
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
    world: world::Args,
    #[arg(short, long, value_enum, value_name = "FORMAT", default_value = "table", help = "The output format")]
    output: Format,
}

pub async fn run(args: Args, connection: &Connection) -> Result<Answer> {
    let kinds = [Kind::RBAC, &[Kind::Namespace, Kind::Vap, Kind::VapBinding]].concat();
    let mut world = args.world.open(connection, Settings::default(), &kinds).await?;
    let (who, own) = match &args.executor {
        Some(executor) => (account_of(&world, executor).await?, None),
        None => args.who.resolve(&world).await?,
    };
    let mut input = world::read(&args.files, Detail::Objects).await?;
    input.place(&world.snapshot.catalog, &world.namespace);
    let mut gaps: Vec<String> = input.broken.iter().map(ToString::to_string).collect();
    ensure!(!input.manifests.is_empty() || !gaps.is_empty(), "there is no manifest in the input");
    if args.emit_executor {
        gaps.first().map_or(Ok(()), |gap| Err(anyhow!("{gap}")))?;
        return output::manifests([executor_for(&who, &input.manifests)?]).map(|()| Answer::Yes);
    }

    let homes: BTreeSet<Name> = input.manifests.iter().map(|it| it.key.namespace.clone()).collect();
    let homes: Vec<&str> = homes.iter().map(Name::as_str).collect();
    let created = input.manifests.iter().filter(|it| it.kind() == "Namespace").map(|it| it.key.name.as_str());
    world.need_namespaces(&created.chain(homes.iter().copied()).collect::<Vec<_>>()).await;
    world.need(&[Kind::Vap, Kind::VapBinding], &[""]).await;
    let hands_out = input.manifests.iter().any(|it| it.group() == crate::rbac::GROUP);
    if hands_out {
        world.need(Kind::RBAC, &homes).await;
    }
    gaps.extend([world.broken.clone(), world.snapshot.gaps(&kinds, &homes)].concat());

    let live = world.live_versions(&input.manifests).await;
    let arriving = world.snapshot.proposing(&world.snapshot, &mut input.manifests);
    let write = |(manifest, live)| {
        let manifest: &Manifest = manifest;
        let resource =
            arriving.catalog.of_manifest(manifest.api_version(), manifest.kind()).map_err(|error| error.to_string());
        Write::new(manifest, resource.and_then(|resource| Result::map(live, |live| (resource, live))), args.method)
    };
    let apply = Apply {
        who: &who,
        method: args.method,
        writes: input.manifests.iter().zip(live).map(write).collect(),
        arriving: &arriving,
    };
    let validator = Validator::new(&world.snapshot);
    let mut params = Params::new();
    for scope in apply
        .writes
        .iter()
        .filter_map(|it| apply.request(it))
        .flat_map(|request| validator.params_for(&request))
        .collect::<BTreeSet<_>>()
    {
        let found = read_params(&world, &scope).await;
        params.insert(scope, found);
    }
    let outcomes = world.evaluate(own, |snapshot, oracle| apply.check(snapshot, &validator, &params, oracle)).await?;

    let allowed = all_of(outcomes.iter().map(|it| it.allowed)).filter(|_| gaps.is_empty());
    if args.fix {
        output::manifests(apply.fix(&world.snapshot, &outcomes))?;
        let unknown = outcomes.iter().flat_map(|it| it.access.unknown.iter().chain(&it.escalation.unknown));
        gaps.extend(unknown.cloned());
        gaps.iter().for_each(|gap| output::complain("incomplete", gap));
        for outcome in &outcomes {
            let rest = outcome.admission.messages.iter().chain(&outcome.errors);
            rest.for_each(|why| {
                output::complain("warning", &format!("no right would help {} {}: {why}", outcome.kind, outcome.name))
            });
        }
        return Ok(Answer::of(allowed.or(Some(false)), &gaps));
    }
    let guessed =
        homes.iter().filter_map(|name| arriving.namespace(name)).filter(|it| it.implied && !world.is_cluster());
    for namespace in guessed.filter(|_| !world.snapshot.objects(Kind::VapBinding).is_empty()) {
        output::complain(
            "warning",
            &format!("Namespace {} is not among the files, so it is taken to have no labels", namespace.name),
        );
    }
    let data = json!({"allowed": allowed, "user": who.name(), "objects": outcomes, "notEvaluated": NOT_EVALUATED});
    report(args.output, data, &gaps, |page| draw(page, &who, allowed, &outcomes))?;
    Ok(Answer::of(allowed, &gaps))
}

async fn account_of(world: &Loader, executor: &str) -> Result<Identity> {
    let (namespace, name) = executor.split_once('/').unwrap_or((&world.namespace, executor));
    let resource = world.snapshot.catalog.of_manifest(crate::crd::API_VERSION, "Executor")?;
    let object = world.get(resource, None, &Key::new(namespace, name)).await.map_err(|why| anyhow!(why))?;
    let account: Name =
        field(&object.with_context(|| format!("there is no Executor {namespace}/{name}"))?, "spec.serviceAccountName")?;
    Ok(Identity::service_account(namespace, &account))
}

async fn read_params(world: &Loader, ParamScope { api_version, kind, key }: &ParamScope) -> Result<Vec<Value>, String> {
    let resource = world.snapshot.catalog.of_manifest(api_version, kind).map_err(|error| error.to_string())?;
    match key.name.is_empty() {
        true => world.list(resource, &key.namespace).await,
        false => Ok(world
            .get(resource, Some(crate::base::split_api_version(api_version).1), key)
            .await?
            .into_iter()
            .collect()),
    }
}

fn executor_for(who: &Identity, manifests: &[Manifest]) -> Result<Value> {
    let account =
        who.account().context("an Executor watches a service account; give --as system:serviceaccount:NS:NAME")?;
    let identity = |manifest: &Manifest| {
        let mut identity = identity_of(&manifest.value).with_context(|| manifest.place())?;
        if !manifest.key.is_cluster() {
            identity["metadata"]["namespace"] = manifest.key.namespace.as_str().into();
        }
        anyhow::Ok(identity)
    };
    let manifests = manifests.iter().map(identity).collect::<Result<_>>()?;
    let spec = ExecutorSpec { service_account_name: account.name.clone(), manifests, ..ExecutorSpec::default() };
    Ok(
        json!({"apiVersion": crate::crd::API_VERSION, "kind": "Executor", "metadata": {"name": account.name, "namespace": account.namespace}, "spec": spec}),
    )
}

fn draw(page: &mut Page, who: &Identity, allowed: Option<bool>, outcomes: &[Outcome]) {
    for it in outcomes {
        let (style, word) =
            it.allowed.map_or((ODD, "unknown"), |yes| if yes { (GOOD, "ok") } else { (BAD, "refused") });
        let (operation, key) =
            (it.operation.unwrap_or("write").to_lowercase(), Key::new(it.namespace.clone(), it.name.clone()));
        page.line([styled(style, word), plain(format_args!(": {operation} {} {key}", it.kind))]);
        let mut detail =
            |label: &str, text: &dyn std::fmt::Display| page.row([styled(DIM, format_args!("  {label}")), plain(text)]);
        it.access.missing.iter().for_each(|action| detail("access", &format_args!("may not {action}")));
        it.escalation.missing.iter().for_each(|why| detail("escalation", why));
        for failure in &it.admission.failures {
            let label = match failure.action {
                Action::Deny => "admission",
                Action::Warn => "warning",
                _ => "audit",
            };
            detail(
                label,
                &format_args!("{} (policy {}, binding {})", failure.message, failure.policy, failure.binding),
            );
        }
        it.errors.iter().for_each(|error| detail("error", error));
        [&it.access.unknown, &it.escalation.unknown, &it.admission.unknown]
            .into_iter()
            .flatten()
            .for_each(|why| detail("unknown", why));
    }
    let verdict = allowed
        .map_or("may or may not go through", |yes| if yes { "would go through" } else { "would not go through" });
    page.section(format_args!("As {}, this {verdict}.", who.subject()));
    page.line([styled(DIM, format_args!("Not evaluated: {}.", NOT_EVALUATED.join(", ")))]);
}
