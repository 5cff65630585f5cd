//! Roles and bindings. The cluster-scoped twins share these types and have a key with no namespace.

use std::fmt;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Identity, Power};
use crate::base::{Key, Labels, Memo, Name, Read, Selector, field, json::names, text::join};

pub const GROUP: &str = "rbac.authorization.k8s.io";

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Rule {
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    #[serde(deserialize_with = "names")]
    pub api_groups: Box<[Name]>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    #[serde(deserialize_with = "names")]
    pub resources: Box<[Name]>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    #[serde(deserialize_with = "names")]
    pub resource_names: Box<[Name]>,
    #[serde(rename = "nonResourceURLs", skip_serializing_if = "<[_]>::is_empty")]
    #[serde(deserialize_with = "names")]
    pub non_resource_urls: Box<[Name]>,
    #[serde(deserialize_with = "names")]
    pub verbs: Box<[Name]>,
}

impl Rule {
    /// How many single rights it holds: one verb on one thing each.
    pub fn count_rights(&self) -> usize {
        let lengths = [
            self.api_groups.len(),
            self.resources.len(),
            self.resource_names.len().max(1),
        ];
        let objects = lengths.into_iter().fold(1, usize::saturating_mul);
        objects
            .saturating_add(self.non_resource_urls.len())
            .saturating_mul(self.verbs.len())
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let resources = self.api_groups.iter().flat_map(|group| {
            self.resources
                .iter()
                .map(move |name| qualified(name, group))
        });
        let mut targets = resources.chain(self.non_resource_urls.iter().map(Name::to_string));
        write!(
            f,
            "{} {}",
            join(&self.verbs, ","),
            join(targets.by_ref().take(64), ",")
        )?;
        if targets.next().is_some() {
            f.write_str(",...")?;
        }
        if !self.resource_names.is_empty() {
            write!(f, " named {}", join(&self.resource_names, ","))?;
        }
        Ok(())
    }
}

/// kubectl's spelling of a resource: `deployments.apps/scale`.
pub fn qualified(resource: &str, group: &str) -> String {
    match resource.split_once('/') {
        _ if group.is_empty() => resource.to_owned(),
        Some((resource, subresource)) => format!("{resource}.{group}/{subresource}"),
        None => format!("{resource}.{group}"),
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Role {
    pub key: Key,
    pub rules: Box<[Rule]>,
    /// Kept for ClusterRoles only, which aggregation selects by label.
    pub labels: Labels,
    pub aggregates: Vec<Selector>,
    pub(super) powers: Memo<Vec<Power>>,
}

impl Role {
    pub fn is_aggregated(&self) -> bool {
        !self.aggregates.is_empty()
    }
}

impl Read for Role {
    fn read(key: &Key, object: &Value) -> Result<Self> {
        let mut role = Self {
            key: key.clone(),
            rules: field(object, "rules")?,
            labels: Labels::new(),
            aggregates: Vec::new(),
            powers: Memo::default(),
        };
        if key.is_cluster() {
            role.labels = field(object, "metadata.labels")?;
            // A blank item is an empty selector, as it is for the API server.
            let selectors: Vec<Option<Selector>> =
                field(object, "aggregationRule.clusterRoleSelectors")?;
            role.aggregates = selectors
                .into_iter()
                .map(Option::unwrap_or_default)
                .collect();
        }
        Ok(role)
    }
}

/// `Role shop/reader` or `ClusterRole view`.
pub fn role_title(role: &Key) -> String {
    format!(
        "{}Role {role}",
        if role.is_cluster() { "Cluster" } else { "" }
    )
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum SubjectKind {
    Group,
    User,
    ServiceAccount,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Subject {
    pub kind: SubjectKind,
    #[serde(default, skip_serializing_if = "str::is_empty")]
    pub namespace: Name,
    pub name: Name,
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{:?} {}",
            self.kind,
            Key::new(self.namespace.clone(), self.name.clone())
        )
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Binding {
    pub key: Key,
    pub role: Key,
    /// Every service account here has its namespace filled in.
    pub subjects: Box<[Subject]>,
    /// Each subject's fingerprint and position, sorted.
    by_fingerprint: Box<[(u64, usize)]>,
}

impl Binding {
    pub(super) fn fingerprints(&self) -> impl Iterator<Item = u64> {
        let subjects = self.by_fingerprint.iter();
        subjects.map(|&(fingerprint, _)| fingerprint)
    }

    /// The first subject that names `who`, which is the one that the API server gives as its reason.
    pub(super) fn subject_for(&self, who: &Identity) -> Option<&Subject> {
        let position = |&wanted: &u64| {
            let first = self.by_fingerprint.partition_point(|own| own.0 < wanted);
            self.by_fingerprint[first..]
                .iter()
                .take_while(|own| own.0 == wanted)
                .map(|&(_, position)| position)
                .find(|&position| who.is(&self.subjects[position]))
        };
        let first = who.fingerprints().iter().filter_map(position).min()?;
        Some(&self.subjects[first])
    }
}

impl Read for Binding {
    fn read(key: &Key, object: &Value) -> Result<Self> {
        let name: Name = field(object, "roleRef.name")?;
        let role = match field::<Name>(object, "roleRef.kind")?.as_str() {
            _ if name.is_empty() => bail!("roleRef.name: name the role that is bound"),
            "ClusterRole" => Key::cluster(name),
            "Role" if !key.is_cluster() => Key::new(key.namespace.clone(), name),
            _ => bail!("roleRef.kind: write ClusterRole or, in a RoleBinding, Role"),
        };
        let mut subjects: Box<[Subject]> = field(object, "subjects")?;
        for (index, subject) in subjects.iter_mut().enumerate() {
            if subject.kind != SubjectKind::ServiceAccount {
                subject.namespace = Name::default();
            } else if subject.namespace.is_empty() && key.is_cluster() {
                bail!(
                    "subjects[{index}].namespace: a ClusterRoleBinding must name the service account's namespace"
                );
            } else if subject.namespace.is_empty() {
                subject.namespace = key.namespace.clone();
            }
        }
        let fingerprints = subjects.iter().map(Subject::fingerprint);
        let mut by_fingerprint: Box<[_]> = fingerprints.zip(0..).collect();
        by_fingerprint.sort_unstable();
        Ok(Self {
            key: key.clone(),
            role,
            subjects,
            by_fingerprint,
        })
    }
}

impl fmt::Display for Binding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}RoleBinding {}",
            if self.key.is_cluster() { "Cluster" } else { "" },
            self.key
        )
    }
}
