//! `inforce executors`.

mod draw;

use anyhow::Result;

use super::{
    Connection,
    load::{self, Opened, asking, fetching},
    output::{self, FormatArg, Sorted, note, report, warn},
    reading,
    world::World,
};
use crate::{
    base::{Gaps, Truth},
    model::Settings,
    policy::executor::derived,
    report::executors::{self, Executors},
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

pub async fn run(args: Args, connection: &Connection) -> Result<Truth> {
    let World {
        mut loader,
        jobs,
        scope,
        doubts,
        at_sync,
    } = if args.load.from.is_empty() {
        read_cluster(&args, connection).await?
    } else {
        let (settings, kinds) = (Settings::default(), executors::kinds());
        World::of_files(
            &args.load,
            &args.repository,
            args.all_namespaces,
            settings,
            &kinds,
        )
        .await?
    };
    if let Some(snapshot) = at_sync {
        loader.snapshot = snapshot;
    }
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
    Ok(World::of_cluster(loader, scope).await)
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
