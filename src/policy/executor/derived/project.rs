//! Which account an AppProject gives an Application.

use anyhow::Result;
use globset::{GlobBuilder, GlobMatcher};
use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

use super::{
    Account, NoExecutor,
    argo::{Destination, GROUP, LOCAL_SERVER},
    controllers::{self, ARGO_CONFIG, ArgoConfig},
};
use crate::{
    base::{
        Gap, Key, Labels, Name, Read, field,
        names::{is_dns_label, is_dns_subdomain},
    },
    snapshot::{Scope, Snapshot, Table},
};

pub static PROJECTS: Table<Project> = Table::namespaced(GROUP, "AppProject", "appprojects");

#[derive(Debug, PartialEq)]
pub struct Project {
    labels: Labels,
    source_namespaces: Vec<Pattern>,
    /// Those for this cluster, in their order.
    accounts: Vec<Choice>,
}

#[derive(Debug, PartialEq)]
struct Choice {
    namespace: Pattern,
    /// `NAME` or `NAMESPACE:NAME`.
    account: Name,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WrittenChoice {
    server: Name,
    namespace: Name,
    default_service_account: Name,
}

#[derive(Debug)]
pub(super) struct Pattern {
    text: Name,
    matcher: Matcher,
}

#[derive(Debug)]
enum Matcher {
    Exact,
    Glob(GlobMatcher),
    Regex(Regex),
    Malformed,
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Pattern {
    /// A star crosses slashes and dots.
    fn glob(text: &str) -> Self {
        let matcher = if text.contains(['*', '?', '[', '{', '\\']) {
            let mut glob = GlobBuilder::new(text);
            let glob = glob.empty_alternates(true).build();
            glob.map_or(Matcher::Malformed, |own| {
                Matcher::Glob(own.compile_matcher())
            })
        } else {
            Matcher::Exact
        };
        Self {
            text: text.into(),
            matcher,
        }
    }

    /// Between slashes it is a regular expression.
    pub fn of_namespaces(text: &str) -> Self {
        match text.strip_prefix('/').and_then(|own| own.strip_suffix('/')) {
            Some(regex) => Self {
                text: text.into(),
                matcher: Regex::new(regex).map_or(Matcher::Malformed, Matcher::Regex),
            },
            None => Self::glob(text),
        }
    }

    /// `None` if it is malformed.
    pub fn matches(&self, name: &str) -> Option<bool> {
        match &self.matcher {
            Matcher::Exact => Some(self.text == name),
            Matcher::Glob(glob) => Some(glob.is_match(name)),
            Matcher::Regex(regex) => Some(regex.is_match(name)),
            Matcher::Malformed => None,
        }
    }
}

impl Project {
    pub fn names_accounts(&self) -> bool {
        !self.accounts.is_empty()
    }
}

impl Read for Project {
    fn read(_: &Key, object: &Value) -> Result<Self> {
        let mut accounts = Vec::new();
        for written in field::<Vec<WrittenChoice>>(object, "spec.destinationServiceAccounts")? {
            let server = Pattern::glob(&written.server);
            let namespace = match server.matches(LOCAL_SERVER) {
                Some(true) => Pattern::glob(&written.namespace),
                Some(false) => continue,
                // It fails every sync that gets as far as this entry.
                None => server,
            };
            accounts.push(Choice {
                namespace,
                account: written.default_service_account,
            });
        }
        let sources: Vec<Name> = field(object, "spec.sourceNamespaces")?;
        Ok(Self {
            labels: field(object, "metadata.labels")?,
            source_namespaces: sources
                .iter()
                .map(|own| Pattern::of_namespaces(own))
                .collect(),
            accounts,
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
    for choice in choices(snapshot, &home, config, project) {
        let Some(is_match) = choice.namespace.matches(target) else {
            let text = &choice.namespace.text;
            return Err(refused(format!("has the malformed glob {text}")));
        };
        if is_match {
            let default = if target.is_empty() {
                &application.namespace
            } else {
                target
            };
            let written = choice.account.trim();
            let (namespace, name) = written.split_once(':').unwrap_or((default, written));
            if !is_dns_label(namespace) || !is_dns_subdomain(name) {
                return Err(refused(format!("has the malformed account {written:?}")));
            }
            return Ok(Account {
                key: Key::new(namespace, name),
                chosen_in: home.clone(),
            });
        }
    }
    let why = format!("has no entry in destinationServiceAccounts for the namespace {target:?}");
    Err(if config.is_enforced {
        refused(why)
    } else {
        NoExecutor::AsController(format!("AppProject {project_key} {why}"))
    })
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
        patterns.any(|own| own.matches(namespace) == Some(true))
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

/// The project's own, and then those of the global projects that select it.
fn choices<'a>(
    snapshot: &'a Snapshot,
    home: &'a Name,
    config: &'a ArgoConfig,
    project: &'a Project,
) -> impl Iterator<Item = &'a Choice> {
    let globals = (config.global_projects.iter())
        .filter(|global| global.label_selector.matches(&project.labels))
        .filter_map(|global| {
            snapshot.get(
                &PROJECTS,
                &Key::new(home.clone(), global.project_name.clone()),
            )
        });
    let projects = [project].into_iter().chain(globals);
    projects.flat_map(|own| &own.accounts)
}
