//! `inforce executors`.

mod draw;

use anyhow::Result;

use super::{
    Connection,
    load::{self, Opened, asking, fetching},
    output::{self, FormatArg, Sorted, note, report, warn},
    reading,
};
use crate::{
    base::{Gap, Gaps, Truth},
    model::Settings,
    policy::executor::derived::{self, LiveMarks},
    report::executors::{self, Executors, Jobs},
    snapshot::{NAMESPACES, RBAC, Scope},
    source::Loader,
};

/// Whether each deployer can do its job: every Executor, and every sync of Flux and Argo CD
#[derive(clap::Args)]
#[command(after_help = "\
With --from and no -n, every namespace is checked.

Examples:
  inforce executors -A
  inforce executors -n shop --fix | kubectl apply -f -
  inforce executors --from clusters/production      each tenant's next sync, before the merge")]
pub struct Args {
    /// Check every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Print instead the least Roles and bindings that supply the missing rights, but for escalations
    #[arg(long, conflicts_with = "output")]
    fix: bool,
    #[command(flatten)]
    load: load::Args,
    #[command(flatten)]
    repository: reading::RepositoryArgs,
    #[command(flatten)]
    output: FormatArg,
}

/// What is checked, and with what.
struct World {
    loader: Loader,
    jobs: Jobs,
    scope: Scope,
    /// Why any verdict may be wrong, a denial too.
    doubts: Gaps,
}

pub async fn run(args: Args, connection: &Connection) -> Result<Truth> {
    let World {
        loader,
        jobs,
        scope,
        doubts,
    } = if args.load.from.is_empty() {
        read_cluster(&args, connection).await?
    } else {
        read_files(&args).await?
    };
    let snapshot = &loader.snapshot;
    let result = asking(loader.evaluate(None, |oracle| jobs.check(snapshot, &**oracle))).await?;
    let mut gaps = &jobs.gaps | &doubts;
    if args.fix {
        // An earlier fix that cannot be read would be replaced by less.
        gaps.extend(snapshot.gaps(&RBAC, &Scope::All));
        print_fix(&result, &loader, &gaps)?;
    } else {
        report(args.output.format, Sorted(&result), &gaps, |page| {
            draw::result(page, &result, &scope, &gaps);
        })?;
    }
    Ok(result.verdict(&gaps).unless(&doubts))
}

async fn read_cluster(args: &Args, connection: &Connection) -> Result<World> {
    let Opened {
        mut loader,
        namespace,
        ..
    } = args
        .load
        .open_cluster(connection, Settings::default())
        .await?;
    let scope = if args.all_namespaces {
        Scope::All
    } else {
        Scope::Namespace(namespace)
    };
    fetching(load::read_namespaces(&mut loader, &scope)).await?;
    fetching(loader.need(|snapshot| {
        let settings = derived::settings_for(snapshot, |_| true);
        let whole = RBAC.into_iter().chain([NAMESPACES.kind()]).chain(settings);
        let whole = whole.map(|kind| (kind, Scope::All));
        whole.chain(executors::places(&scope)).collect()
    }))
    .await;
    let marks = fetching(loader.marks()).await;
    Ok(World {
        jobs: Jobs::of(&loader.snapshot, &marks, &scope),
        loader,
        scope,
        doubts: Gaps::new(),
    })
}

async fn read_files(args: &Args) -> Result<World> {
    let (_, reader) = args.load.offline()?;
    let mut repository = (reader.repository(&args.load.from, None, &args.repository)).await?;
    let failures = std::mem::take(&mut repository.failures);
    let generators = std::mem::take(&mut repository.generators);
    let mut earlier = args.load.base(Settings::default());
    repository.own.place(&earlier.catalog, reader.namespace());
    earlier.load(&repository.own.manifests, &RBAC);

    let kinds = executors::kinds();
    let files = repository.into_files();
    let mut loader = args
        .load
        .loader(files, Settings::default(), &kinds, &reader);
    reader.finish()?;
    let marks = LiveMarks::among(loader.manifests().iter().map(|own| (&own.key, &own.value)));
    // Another namespace's sync may apply the roles of this one.
    let all = Jobs::of(&loader.snapshot, &marks, &Scope::All);
    loader.snapshot.rbac = all.rbac_at_sync(&loader.snapshot, &earlier.rbac);

    let mut doubts = loader.snapshot.gaps(&RBAC, &Scope::All);
    doubts.extend(loader.snapshot.unparsed.iter().cloned());
    // What an account's own sync cannot render is unknown of that sync alone.
    let of_platform = (failures.into_iter())
        .filter(|(source, _)| all.jobs.iter().all(|job| job.source != *source));
    doubts.extend(of_platform.map(|(_, gap)| gap));

    let (scope, mut jobs) = match &args.load.namespace {
        Some(namespace) if !args.all_namespaces => {
            let scope = Scope::Namespace(namespace.clone());
            let jobs = Jobs::of(&loader.snapshot, &marks, &scope);
            (scope, jobs)
        }
        _ => (Scope::All, all),
    };
    jobs.gaps.extend(generators.iter().map(|set| {
        Gap::new(format_args!(
            "the Applications that {set} makes are not checked"
        ))
    }));
    Ok(World {
        loader,
        jobs,
        scope,
        doubts,
    })
}

fn print_fix(result: &Executors, loader: &Loader, gaps: &Gaps) -> Result<()> {
    let fix = executors::fix(&result.executors, &loader.snapshot.rbac);
    output::manifests(fix.manifests.iter().map(|own| Sorted(&own.object)))?;
    fix.warnings.iter().for_each(warn);
    for executor in &result.executors {
        let source = &executor.source;
        for miss in &executor.near_misses {
            note(format_args!("{source} may need only this mended: {miss}"));
        }
        if let Some(unknown) = executor.unknowns.first() {
            warn(format_args!(
                "{source} may need more: {}",
                unknown.why_unknown()
            ));
        }
    }
    if result.verdict(gaps) == Truth::Yes {
        warn("no right is missing, so there is nothing to apply");
    }
    output::incomplete(gaps);
    Ok(())
}
