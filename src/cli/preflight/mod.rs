//! `inforce preflight`.

mod draw;
mod fix;

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::{Context, Result, ensure};
use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

use super::{
    Connection,
    load::{self, Opened, asking, fetching},
    output::{self, FormatArg, Sorted, report, warn},
    question::Who,
    settings,
};
use crate::{
    base::{Gap, Gaps, Key, Name, Truth, field},
    crd::{API_VERSION, method::Method},
    manifest::Manifest,
    policy::executor::{deployer::Deployer, marks::Marks},
    rbac::Identity,
    report::{
        lint::Definitions,
        preflight::{self, Apply, Fix, Preflight, Reads, executor_for},
    },
    schema::GroupVersion,
    source::Loader,
    storage,
};

/// Whether an apply would go through, and whether its pods would start
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  inforce preflight -f app.yaml --as system:serviceaccount:shop:deployer
  inforce preflight -f app.yaml --executor shop/deploy --fix=access | kubectl apply -f -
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
    /// How the objects would be written; an --executor can name its own [default: apply]
    #[arg(long, value_enum)]
    method: Option<MethodArg>,
    /// With --method server-side or helm, take fields from their other managers, as Flux and Argo CD do
    #[arg(long)]
    force_conflicts: bool,
    /// Send no object to the server, and go by inforce's own evaluation
    #[arg(long)]
    no_dry_run: bool,
    /// Print instead the smallest Roles and bindings that supply the missing rights; use --fix=access
    #[arg(long, value_enum, value_name = "GRANTS", num_args = 0..=1, require_equals = true, default_missing_value = "all", conflicts_with = "emit_executor")]
    fix: Option<fix::Grants>,
    /// Print instead an Executor that keeps watching the rights to apply these objects
    #[arg(long)]
    emit_executor: bool,
    #[command(flatten)]
    load: load::Args,
    #[command(flatten)]
    output: FormatArg,
    #[command(flatten)]
    settings: settings::Args,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum MethodArg {
    /// kubectl apply: get, then create or patch
    Apply,
    /// kubectl apply --server-side: patch, and create for a new object
    ServerSide,
    /// kubectl create, or kubectl replace if it exists: create, or update
    Replace,
    /// A Flux Kustomization: get, and server-side apply
    Flux,
    /// Helm 4, or a Flux HelmRelease: the same, and the release's Secrets
    Helm,
    /// An Argo CD sync: kubectl apply, and more for RBAC and hooks
    Argocd,
    /// A ManifestWork's executor: the work agent's own checks
    Ocm,
}

impl From<MethodArg> for Method {
    fn from(method: MethodArg) -> Self {
        match method {
            MethodArg::Apply => Self::Apply,
            MethodArg::ServerSide => Self::ServerSide,
            MethodArg::Replace => Self::Replace,
            MethodArg::Flux => Self::Flux,
            MethodArg::Helm => Self::Helm,
            MethodArg::Argocd => Self::Argocd,
            MethodArg::Ocm => Self::Ocm,
        }
    }
}

impl Args {
    /// The request by which the deployer writes an object.
    fn storage_method(&self, deployer: &Deployer) -> Result<storage::Method> {
        let is_server_side = deployer.is_server_side(Marks::default());
        ensure!(
            !self.force_conflicts || is_server_side,
            "--force-conflicts goes with --method server-side"
        );
        let always_forces = matches!(deployer.method, Some(Method::Flux | Method::Argocd));
        Ok(if is_server_side {
            let force = self.force_conflicts || always_forces;
            storage::Method::ServerSide { force }
        } else if deployer.replaces(Marks::default()) {
            storage::Method::Replace
        } else {
            storage::Method::Apply
        })
    }
}

pub async fn run(args: Args, connection: &Connection) -> Result<Truth> {
    let Opened {
        mut loader,
        namespace,
        reader,
    } = args
        .load
        .open_for_more(connection, args.settings.get(), &preflight::kinds())
        .await?;
    let (who, own, mut deployer) = match &args.executor {
        Some(executor) => {
            let (who, deployer) = read_executor(&loader, &namespace, executor).await?;
            (who, None, deployer)
        }
        None => {
            let (who, own) = args.who.resolve(&loader).await?;
            (who, own, Deployer::default())
        }
    };
    let chosen = args.method.map(Method::from);
    if chosen.is_some() && chosen != deployer.method {
        deployer = Deployer {
            method: chosen,
            ..Deployer::default()
        };
    }
    deployer.method.get_or_insert(Method::Apply);
    let method = args.storage_method(&deployer)?;
    let mut files = reader.world(&args.files, None).await?;
    let home = reader.namespace().clone();
    files.place(&loader.snapshot.catalog, &home);
    preflight::put_in_order(&deployer, &mut files.manifests);
    reader.finish()?;
    ensure!(!files.is_empty(), "there is no manifest in the input");
    let manifests = &files.manifests;
    let mut gaps = files.gaps();
    if args.emit_executor {
        if let Some(gap) = gaps.pop_first() {
            return Err(gap.into());
        }
        if deployer.method == Some(Method::Helm) {
            deployer.options.storage_namespace.get_or_insert(home);
        }
        output::manifests([Sorted(executor_for(&who, deployer, manifests)?)])?;
        return Ok(Truth::Yes);
    }
    gaps.extend(loader.snapshot.unparsed.iter().cloned());

    let authority = loader.authority();
    fetching(loader.need(|snapshot| preflight::selections(snapshot, manifests, authority))).await;
    let stored = fetching(loader.live_versions(manifests)).await;
    let trials = match loader.dry_run(method) {
        Some(_) if args.no_dry_run => Some(Err(Gap::new("--no-dry-run was given"))),
        Some(_) if deployer.method == Some(Method::Ocm) => {
            Some(Err(Gap::new("the work agent writes with its own rights")))
        }
        Some(dry_run) => {
            let exist = stored
                .iter()
                .map(|own| own.as_ref().ok().map(Option::is_some));
            let writes: Vec<_> = manifests.iter().zip(exist).collect();
            Some(asking(dry_run.all(&who, own.is_some(), &writes)).await)
        }
        None => None,
    };
    let published = fetching(read_published(&loader, manifests)).await;
    let mut definitions = Definitions::default();
    definitions.add_crds(loader.manifests().iter().map(|own| &own.value));
    definitions.add_published(&published);
    let apply = Apply {
        who: &who,
        deployer: &deployer,
        method,
        namespace: &home,
        manifests,
        snapshot: &loader.snapshot,
        definitions,
        reads: Reads::new(manifests, stored),
        trials,
        server_minor: fetching(loader.minor_version()).await,
        now: Timestamp::now(),
    };
    let (result, fix) = check(&loader, apply, own, args.fix, &gaps).await?;

    result.assumed.iter().for_each(warn);
    if let Some((fix, grants)) = fix.zip(args.fix) {
        return fix::print(fix, grants, &who, &result, gaps);
    }
    report(args.output.format, Sorted(&result), &gaps, |page| {
        draw::result(page, &who, &result)
    })?;
    Ok(result.allowed)
}

/// Judges the apply until that misses no object.
async fn check<'a>(
    loader: &Loader,
    mut apply: Apply<'a>,
    own: Option<Identity>,
    grants: Option<fix::Grants>,
    gaps: &Gaps,
) -> Result<(Preflight<'a>, Option<Fix>)> {
    loop {
        for (lookup, found) in fetching(loader.look_up(apply.reads.take_missed())).await {
            apply.reads.insert(lookup, found);
        }
        let result =
            asking(loader.evaluate(own.clone(), |oracle| apply.check(oracle, gaps))).await?;
        let fix = grants.map(|grants| apply.fix(&result.objects, grants.into()));
        if !apply.reads.has_missed() {
            return Ok((result, fix));
        }
    }
}

async fn read_executor(
    loader: &Loader,
    namespace: &str,
    executor: &str,
) -> Result<(Identity, Deployer)> {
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
    let mut deployer = Deployer {
        method: field(&object, "spec.method")?,
        options: field(&object, "spec.options")?,
        prune: false,
    };
    if deployer.method == Some(Method::Helm) {
        deployer
            .options
            .storage_namespace
            .get_or_insert(namespace.into());
    }
    Ok((Identity::service_account(namespace, &account), deployer))
}

/// The schemas of the custom resources. What depends on one that cannot be had is unknown.
async fn read_published(loader: &Loader, manifests: &[Manifest]) -> BTreeMap<GroupVersion, Value> {
    let wanted = Definitions::default().wanted(manifests, &loader.snapshot.catalog);
    let documents = loader.whole_schemas(wanted).await.into_iter();
    documents
        .filter_map(|(group_version, document)| Some((group_version, document.ok()?)))
        .collect()
}
