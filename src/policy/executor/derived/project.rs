//! Which account an AppProject gives an Application.

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::{
    Account, NoExecutor, Pattern,
    argo::{Destination, GROUP, LOCAL_NAME, LOCAL_SERVER},
    controllers::{self, ARGO_CONFIG, ArgoConfig},
};
use crate::{
    base::{
        Gap, Key, Labels, Name, Read, field,
        names::{is_dns_label, is_dns_subdomain},
    },
    snapshot::{Scope, Snapshot, Table},
};

const MAX_ENTRIES: usize = 2000;

pub static PROJECTS: Table<Project> = Table::namespaced(GROUP, "AppProject", "appprojects");

#[derive(Debug, PartialEq)]
pub struct Project {
    labels: Labels,
    source_namespaces: Vec<Pattern>,
    /// Those for this cluster, in their order.
    accounts: Vec<Choice>,
    /// The namespaces that it may sync to here. `None` if it lists no destination at all.
    destinations: Option<Vec<Permit>>,
}

#[derive(Debug, PartialEq)]
struct Permit {
    namespace: Pattern,
    /// It takes all others, and keeps these from every entry.
    is_negated: bool,
}

#[derive(Debug, PartialEq)]
struct Choice {
    namespace: Pattern,
    /// `NAME` or `NAMESPACE:NAME`.
    account: Name,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    server: Name,
    name: Name,
    namespace: Name,
    default_service_account: Name,
}

impl Project {
    pub fn names_accounts(&self) -> bool {
        !self.accounts.is_empty()
    }
}

impl Read for Project {
    fn read(_: &Key, object: &Value) -> Result<Self> {
        let accounts: Vec<Entry> = field(object, "spec.destinationServiceAccounts")?;
        let destinations: Vec<Entry> = field(object, "spec.destinations")?;
        let sources: Vec<Name> = field(object, "spec.sourceNamespaces")?;
        ensure!(
            accounts.len() + destinations.len() + sources.len() <= MAX_ENTRIES,
            "spec: it has more than {MAX_ENTRIES} destinations, accounts and source namespaces; use globs"
        );
        let permits = destinations.iter().filter_map(Entry::permit);
        Ok(Self {
            labels: field(object, "metadata.labels")?,
            source_namespaces: sources
                .iter()
                .map(|own| Pattern::of_namespaces(own))
                .collect(),
            accounts: accounts.iter().filter_map(Entry::choice).collect(),
            destinations: (!destinations.is_empty()).then(|| permits.collect()),
        })
    }
}

impl Entry {
    fn choice(&self) -> Option<Choice> {
        let server = Pattern::glob(&self.server);
        let namespace = match server.matches(LOCAL_SERVER) {
            true => Pattern::glob(&self.namespace),
            // It fails every sync that gets as far as this entry.
            false if server.is_malformed() => server,
            false => return None,
        };
        Some(Choice {
            namespace,
            account: self.default_service_account.clone(),
        })
    }

    /// Unlike those of a choice, its globs can be negated.
    fn permit(&self) -> Option<Permit> {
        let read = |text: &str| {
            (
                Pattern::glob(text.trim_start_matches('!')),
                text.starts_with('!'),
            )
        };
        let takes = |text, name| {
            let (pattern, is_negated) = read(text);
            pattern.matches(name) != is_negated
        };
        let (namespace, is_negated) = read(&self.namespace);
        let is_local = takes(&self.server, LOCAL_SERVER) || takes(&self.name, LOCAL_NAME);
        is_local.then_some(Permit {
            namespace,
            is_negated,
        })
    }
}

pub fn account(
    snapshot: &Snapshot,
    application: &Key,
    destination: &Destination,
) -> Result<Account, NoExecutor> {
    let home = controllers::argo_namespace(snapshot, application, destination);
    let read = [ARGO_CONFIG.kind(), PROJECTS.kind()];
    let unlisted = read.map(|kind| snapshot.unlisted_in(kind, &Scope::of(&home)));
    if let Some(gap) = unlisted.into_iter().flatten().next() {
        return Err(NoExecutor::Unknown(gap));
    }
    let config = controllers::argo_config(snapshot, &home)?;
    let project_key = Key::new(home.clone(), destination.project.clone());
    let project = find(snapshot, &project_key)?;
    if application.namespace != home {
        admit(snapshot, &project_key, project, &application.namespace)?;
    }

    let refused = |why: String| NoExecutor::Refused(format!("AppProject {project_key} {why}"));
    let target = &destination.namespace;
    let projects = with_globals(snapshot, &home, config, project);
    if !target.is_empty() && !permit(&projects, target) {
        return Err(refused(format!(
            "does not have {target} among its destinations"
        )));
    }
    let mut choices = projects.iter().flat_map(|own| &own.accounts);
    let first = choices.find(|own| own.namespace.is_malformed() || own.namespace.matches(target));
    if let Some(choice) = first {
        let default = if target.is_empty() {
            &application.namespace
        } else {
            target
        };
        return Ok(Account {
            key: choice.account(default).map_err(refused)?,
            chosen_in: home.clone(),
        });
    }
    let why = format!("has no entry in destinationServiceAccounts for the namespace {target:?}");
    Err(if config.is_enforced {
        refused(why)
    } else {
        NoExecutor::AsController(format!("AppProject {project_key} {why}"))
    })
}

impl Choice {
    fn account(&self, default_namespace: &str) -> Result<Key, String> {
        let written = self.account.trim();
        let (namespace, name) = written
            .split_once(':')
            .unwrap_or((default_namespace, written));
        if self.namespace.is_malformed() {
            Err(format!("has the malformed glob {}", self.namespace.text))
        } else if !is_dns_label(namespace) || !is_dns_subdomain(name) {
            Err(format!("has the malformed account {written:?}"))
        } else {
            Ok(Key::new(namespace, name))
        }
    }
}

/// Without this, an Application's author could have an Executor made in any namespace.
fn permit(projects: &[&Project], namespace: &str) -> bool {
    let lists = Vec::from_iter(projects.iter().flat_map(|own| &own.destinations));
    let permits = || lists.iter().copied().flatten();
    let is_kept_out = permits().any(|own| own.is_negated && own.namespace.matches(namespace));
    let is_taken = permits().any(|own| own.is_negated || own.namespace.matches(namespace));
    lists.is_empty() || (is_taken && !is_kept_out)
}

fn find<'a>(snapshot: &'a Snapshot, key: &Key) -> Result<&'a Project, NoExecutor> {
    snapshot.get(&PROJECTS, key).ok_or_else(|| {
        let unknown = |why| NoExecutor::Unknown(Gap::new(format_args!("AppProject {key} {why}")));
        if snapshot.contains(PROJECTS.kind(), key) {
            unknown("is unreadable")
        } else if snapshot.catalog.is_live() {
            NoExecutor::Refused(format!("AppProject {key} does not exist"))
        } else {
            unknown("is not among the files")
        }
    })
}

/// An Application outside Argo CD's namespace needs the consent of both its project and the
/// controller. Otherwise anybody could borrow any project's account.
fn admit(
    snapshot: &Snapshot,
    key: &Key,
    project: &Project,
    namespace: &str,
) -> Result<(), NoExecutor> {
    let takes = |patterns: &[Pattern]| {
        let mut patterns = patterns.iter();
        patterns.any(|own| own.matches(namespace))
    };
    let watched = controllers::application_namespaces(snapshot, &key.namespace);
    let left_out_by = if !takes(&project.source_namespaces) {
        format!("the sourceNamespaces of AppProject {key}")
    } else if watched.is_some_and(|watched| !takes(watched)) {
        "Argo CD's --application-namespaces".into()
    } else {
        return Ok(());
    };
    Err(NoExecutor::Refused(format!(
        "its namespace is not among {left_out_by}"
    )))
}

/// The project's choices of account, and those that it inherits.
fn choices<'a>(snapshot: &'a Snapshot, key: &'a Key) -> impl Iterator<Item = &'a Choice> {
    let config = controllers::argo_config(snapshot, &key.namespace);
    let projects = match (snapshot.get(&PROJECTS, key), config) {
        (Some(project), Ok(config)) => with_globals(snapshot, &key.namespace, config, project),
        (project, _) => Vec::from_iter(project),
    };
    projects.into_iter().flat_map(|own| &own.accounts)
}

/// Those of the accounts that the project chooses, in whatever namespace.
pub fn account_names<'a>(snapshot: &'a Snapshot, key: &'a Key) -> impl Iterator<Item = Name> {
    choices(snapshot, key).filter_map(|choice| Some(choice.account("any").ok()?.name))
}

/// Whether the project gives this account to an Application with some destination.
pub fn may_choose(snapshot: &Snapshot, key: &Key, account: &Key) -> bool {
    choices(snapshot, key).any(|choice| {
        let is_placed =
            choice.account.contains(':') || choice.namespace.matches(&account.namespace);
        is_placed && choice.account(&account.namespace).as_ref() == Ok(account)
    })
}

/// Those beside Argo CD's own from which the project may take Applications. `None` if it has a
/// pattern for them.
pub fn application_namespaces(snapshot: &Snapshot, key: &Key) -> Option<Vec<Name>> {
    let project = snapshot.get(&PROJECTS, key).into_iter();
    let patterns = project.flat_map(|own| &own.source_namespaces);
    patterns
        .map(|own| own.is_literal().then(|| own.text.clone()))
        .collect()
}

pub fn takes_applications_from(snapshot: &Snapshot, key: &Key, namespace: &str) -> bool {
    let is_admitted = |project| admit(snapshot, key, project, namespace).is_ok();
    key.namespace == namespace || snapshot.get(&PROJECTS, key).is_some_and(is_admitted)
}

/// The project, and then the global projects that select it.
fn with_globals<'a>(
    snapshot: &'a Snapshot,
    home: &'a Name,
    config: &'a ArgoConfig,
    project: &'a Project,
) -> Vec<&'a Project> {
    let globals = (config.global_projects.iter())
        .filter(|global| global.label_selector.matches(&project.labels))
        .filter_map(|global| {
            snapshot.get(
                &PROJECTS,
                &Key::new(home.clone(), global.project_name.clone()),
            )
        });
    [project].into_iter().chain(globals).collect()
}
