//! How a controller can be brought to act as a service account: by writing which objects, where.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    APPLICATIONS, ARGO_NAMESPACE, GITOPS, HELM_RELEASES, KUSTOMIZATIONS, NoExecutor, SOURCES,
    Source,
    controllers::{self, ARGO_CONFIG},
    project::{self, PROJECTS},
};
use crate::{
    base::{Key, Name, SyncState},
    finding::ObjectRef,
    rbac::Objects,
    snapshot::{Kind, Snapshot, Table},
};

const FLUX: [(&Table<Source>, Objects); 2] = [
    (&KUSTOMIZATIONS, Objects::Kustomizations),
    (&HELM_RELEASES, Objects::HelmReleases),
];

/// Whoever makes this write has the account's rights.
pub enum Loan {
    /// Any Flux object of this kind, in that namespace or with `None` in any.
    Flux(Objects, Option<Name>),
    /// The repository that an existing Flux object syncs from.
    Repository(Key),
    /// An Application of this project.
    Project(Key),
    /// An Application of any project of the Argo CD in this namespace.
    Application(Name),
    /// An AppProject of the Argo CD in this namespace, and an Application.
    NewProject(Name),
}

/// The loans that do not follow from an account's own namespace, gathered once.
#[derive(Default)]
pub struct Lenders {
    /// By the account.
    controllers: BTreeMap<Key, Vec<(Objects, Option<Name>)>>,
    repositories: BTreeMap<Key, BTreeSet<Key>>,
    /// By the name of the account that each chooses for some destination.
    projects: BTreeMap<Name, BTreeSet<Key>>,
    /// The namespaces that have an Argo CD, or may have.
    homes: Vec<Name>,
    /// Those of them where it impersonates.
    impersonating: Vec<Name>,
}

/// What could not be read is a gap for the caller to name, and no ground for a loan.
fn is_installed(snapshot: &Snapshot, kind: Kind) -> bool {
    *snapshot.state(kind) == SyncState::Live && snapshot.unlisted(&super::read_for(kind)).is_empty()
}

/// The kinds of Flux object that act as any account of their own namespace.
pub fn flux_kinds(snapshot: &Snapshot) -> impl Iterator<Item = Objects> {
    let installed = FLUX.into_iter();
    let installed = installed.filter(|(table, _)| is_installed(snapshot, table.kind()));
    installed.map(|(_, objects)| objects)
}

fn stands_for(account: &Key, name: &Name) -> bool {
    account.name.is_empty() || account.name == *name
}

fn of_account<'a, T>(all: &'a BTreeMap<Key, T>, account: &'a Key) -> impl Iterator<Item = &'a T> {
    let is_meant = |key: &Key| key.namespace == account.namespace && stands_for(account, &key.name);
    let meant = all
        .range(account..)
        .take_while(move |(key, _)| is_meant(key));
    meant.map(|(_, own)| own)
}

impl Lenders {
    pub fn of(snapshot: &Snapshot) -> Self {
        let mut lenders = Self::default();
        for (table, objects) in FLUX {
            if is_installed(snapshot, table.kind()) {
                lenders.add_flux(snapshot, table, objects);
            }
        }
        if is_installed(snapshot, APPLICATIONS.kind()) {
            let configured = snapshot.keys(ARGO_CONFIG.kind());
            let mut homes = BTreeSet::from_iter(configured.map(|key| key.namespace.clone()));
            homes.insert(ARGO_NAMESPACE.into());
            for home in homes {
                lenders.add_argo(snapshot, home);
            }
        }
        lenders
    }

    fn add_flux(&mut self, snapshot: &Snapshot, table: &'static Table<Source>, objects: Objects) {
        let unrestricted = controllers::acting_as_themselves(snapshot, table.kind());
        for (account, watched) in &unrestricted {
            let loans = self.controllers.entry(account.clone()).or_default();
            loans.push((objects, watched.clone()));
        }
        for (key, source) in snapshot.all(table) {
            let accounts = match source.account(snapshot, table.kind(), key) {
                Ok(account) => vec![account.key],
                Err(NoExecutor::AsController(_)) => {
                    unrestricted.iter().map(|(own, _)| own.clone()).collect()
                }
                Err(_) => Vec::new(),
            };
            for account in accounts {
                let repositories = self.repositories.entry(account).or_default();
                repositories.extend(source.repository.clone());
            }
        }
    }

    fn add_argo(&mut self, snapshot: &Snapshot, home: Name) {
        self.homes.push(home.clone());
        let config = controllers::argo_config(snapshot, &home);
        // Where it is not known whether Argo CD impersonates, it may do either.
        if !config.as_ref().is_ok_and(|config| config.is_enforced) {
            for account in controllers::argo_accounts(snapshot, &home) {
                let loans = self.controllers.entry(account).or_default();
                loans.push((Objects::Applications, Some(home.clone())));
            }
        }
        if matches!(config, Err(NoExecutor::AsController(_))) {
            return;
        }
        for (key, _) in snapshot.within(&PROJECTS, &home) {
            for name in project::account_names(snapshot, key) {
                self.projects.entry(name).or_default().insert(key.clone());
            }
        }
        self.impersonating.push(home);
    }

    /// With no name, those of any account of the namespace.
    pub fn loans(&self, snapshot: &Snapshot, account: &Key) -> Vec<Loan> {
        let as_controller = of_account(&self.controllers, account).flatten();
        let mut loans = Vec::from_iter(as_controller.map(|loan| match loan {
            (Objects::Applications, Some(home)) => Loan::Application(home.clone()),
            (objects, namespace) => Loan::Flux(*objects, namespace.clone()),
        }));
        let repositories = of_account(&self.repositories, account).flatten();
        loans.extend(repositories.cloned().map(Loan::Repository));
        let choices = self.projects.range(account.name.clone()..);
        for (name, projects) in choices.take_while(|(name, _)| stands_for(account, name)) {
            let chosen = Key::new(account.namespace.clone(), name.clone());
            let choosing = projects.iter();
            let choosing = choosing.filter(|key| project::may_choose(snapshot, key, &chosen));
            loans.extend(choosing.cloned().map(Loan::Project));
        }
        loans.extend(self.impersonating.iter().cloned().map(Loan::NewProject));
        loans
    }

    /// The accounts of the Flux controllers that sync as themselves if an object names no account.
    pub fn flux_controllers(&self) -> impl Iterator<Item = &Key> {
        let all = self.controllers.iter();
        all.filter(|(_, loans)| loans.iter().any(|own| own.0 != Objects::Applications))
            .map(|(account, _)| account)
    }

    /// Whether some Argo CD reads the Applications of the namespace.
    pub fn has_argo_for(&self, snapshot: &Snapshot, namespace: &Name) -> bool {
        let mut projects = snapshot.all(&PROJECTS);
        self.homes.contains(namespace)
            || projects.any(|(key, _)| project::takes_applications_from(snapshot, key, namespace))
    }

    /// The accounts that sync from a repository in this namespace.
    pub fn syncing_from<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = &'a Key> {
        let all = self.repositories.iter();
        all.filter(move |(_, own)| own.iter().any(|key| key.namespace == namespace))
            .map(|(account, _)| account)
    }
}

/// The sources that sync as each account.
pub fn syncs_by_account(snapshot: &Snapshot) -> BTreeMap<Key, Vec<ObjectRef>> {
    let mut syncs: BTreeMap<Key, Vec<ObjectRef>> = BTreeMap::new();
    for table in GITOPS {
        for (key, source) in snapshot.all(table) {
            if let Ok(account) = source.account(snapshot, table.kind(), key) {
                let object = table.kind().object(key);
                syncs.entry(account.key).or_default().push(object);
            }
        }
    }
    syncs
}

/// Whether any loan may differ. Most changes to a source are to its status.
pub fn may_differ(old: &Snapshot, new: &Snapshot) -> bool {
    let lending = |own: &Source| (own.acts_as.clone(), own.repository.clone());
    let mut of_flux = FLUX
        .iter()
        .flat_map(|(table, _)| new.changes_since(old, table));
    let mut settings = super::kinds().iter().filter(|kind| !SOURCES.contains(kind));
    of_flux.any(|change| change.old.map(lending) != change.new.map(lending))
        || settings.any(|&kind| new.changed_keys(old, kind).next().is_some())
}
