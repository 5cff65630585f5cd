//! A cluster or a repository, with the Executors in it.

use anyhow::Result;

use super::{load, reading::RepositoryArgs};
use crate::{
    base::{Gap, Gaps},
    model::Settings,
    policy::executor::derived::LiveMarks,
    report::executors::Jobs,
    snapshot::{Kind, RBAC, Scope, Snapshot},
    source::Loader,
};

pub struct World {
    pub loader: Loader,
    pub jobs: Jobs,
    pub scope: Scope,
    /// Why any verdict may be wrong, a denial too.
    pub doubts: Gaps,
    /// For a repository: with the roles and bindings that its syncs would find.
    pub at_sync: Option<Snapshot>,
}

impl World {
    /// The loader has read the sources, and all that they are judged by.
    pub async fn of_cluster(loader: Loader, scope: Scope) -> Self {
        let marks = load::fetching(loader.marks()).await;
        Self {
            jobs: Jobs::of(&loader.snapshot, &marks, &scope),
            loader,
            scope,
            doubts: Gaps::new(),
            at_sync: None,
        }
    }

    /// With no `-n`, or with `-A`, the scope is every namespace.
    pub async fn of_files(
        load: &load::Args,
        args: &RepositoryArgs,
        all_namespaces: bool,
        settings: Settings,
        kinds: &[Kind],
    ) -> Result<Self> {
        let (_, reader) = load.offline()?;
        let mut repository = (reader.repository(&load.from, None, args)).await?;
        let failures = std::mem::take(&mut repository.failures);
        let generators = std::mem::take(&mut repository.generators);
        let mut earlier = load.base(Settings::default());
        repository.own.place(&earlier.catalog, reader.namespace());
        earlier.load(&repository.own.manifests, &RBAC);

        let files = repository.into_files();
        let loader = load.loader(files, settings, kinds, &reader);
        reader.finish()?;
        let marks = LiveMarks::among(loader.manifests().iter().map(|own| (&own.key, &own.value)));
        // Another namespace's sync may apply the roles of this one.
        let all = Jobs::of(&loader.snapshot, &marks, &Scope::All);
        let mut at_sync = loader.snapshot.clone();
        at_sync.rbac = all.rbac_at_sync(&loader.snapshot, &earlier.rbac);

        let mut doubts = loader.snapshot.gaps(&RBAC, &Scope::All);
        doubts.extend(loader.snapshot.unparsed.iter().cloned());
        // What an account's own sync cannot render is unknown of that sync alone.
        let of_platform = (failures.into_iter())
            .filter(|(source, _)| all.jobs.iter().all(|job| job.source != *source));
        doubts.extend(of_platform.map(|(_, gap)| gap));

        let (scope, mut jobs) = match &load.namespace {
            Some(namespace) if !all_namespaces => {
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
        Ok(Self {
            loader,
            jobs,
            scope,
            doubts,
            at_sync: Some(at_sync),
        })
    }
}
