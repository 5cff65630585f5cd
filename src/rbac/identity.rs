//! Who asks, and how bindings name them.

use std::{
    collections::BTreeMap,
    hash::{BuildHasher, Hash, Hasher},
    sync::{Arc, LazyLock},
};

use foldhash::quality::RandomState;
use k8s_openapi::api::authentication::v1::UserInfo;

use super::{Subject, SubjectKind};
use crate::base::{
    Key, Name,
    names::{is_dns_label, is_dns_subdomain},
};

const SERVICE_ACCOUNT_PREFIX: &str = "system:serviceaccount:";

/// A user as the API server's authorizers see it. Cloning is cheap.
#[derive(Clone, Debug)]
pub struct Identity(Arc<Attributes>);

#[derive(Clone, Debug, Default)]
struct Attributes {
    /// All the rest in one piece, with its hash, so that comparing two identities follows one
    /// pointer.
    packed: (Box<[u8]>, u64),
    user: Name,
    uid: Name,
    groups: Vec<Name>,
    extra: BTreeMap<String, Vec<String>>,
    /// One for the user and one for each group: what the RBAC index is keyed by.
    fingerprints: Vec<u64>,
}

impl PartialEq for Identity {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.0.packed == other.0.packed
    }
}

impl Eq for Identity {}

impl Hash for Identity {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.packed.1);
    }
}

static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::default);

impl Attributes {
    /// The separators are bytes that UTF-8 never holds.
    fn pack(&mut self) {
        let mut packed = Vec::with_capacity(160);
        let mut add = |separator: u8, text: &str| {
            packed.push(separator);
            packed.extend_from_slice(text.as_bytes());
        };
        for name in [&self.user, &self.uid].into_iter().chain(&self.groups) {
            add(0xff, name);
        }
        for (key, values) in &self.extra {
            add(0xfe, key);
            for value in values {
                add(0xfd, value);
            }
        }
        self.packed = (packed[..].into(), KEY.hash_one(&packed));
    }
}

fn fingerprint(is_group: bool, name: &str) -> u64 {
    KEY.hash_one((is_group, name))
}

impl Identity {
    /// A user with exactly these groups. Authenticated users are also in `system:authenticated`;
    /// name it.
    pub fn user(name: impl AsRef<str>, groups: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let user = Name::new(name);
        let mut groups: Vec<Name> = groups.into_iter().map(Name::new).collect();
        groups.sort_unstable();
        groups.dedup();
        let of_groups = groups.iter().map(|group| fingerprint(true, group));
        let fingerprints = [fingerprint(false, &user)]
            .into_iter()
            .chain(of_groups)
            .collect();
        let mut attributes = Attributes {
            user,
            groups,
            fingerprints,
            ..Attributes::default()
        };
        attributes.pack();
        Self(Arc::new(attributes))
    }

    /// A service account with its three groups. It need not exist.
    pub fn service_account(namespace: &str, name: &str) -> Self {
        let groups = [
            "system:serviceaccounts",
            &format!("system:serviceaccounts:{namespace}"),
            "system:authenticated",
        ];
        Self::user(
            format!("{SERVICE_ACCOUNT_PREFIX}{namespace}:{name}"),
            groups,
        )
    }

    /// Sets the UID, which authorizers other than RBAC may read.
    #[must_use]
    pub fn with_uid(self, uid: impl AsRef<str>) -> Self {
        if self.0.uid == uid.as_ref() {
            self
        } else {
            self.changed(|attributes| attributes.uid = Name::new(uid))
        }
    }

    /// Sets the extra attributes, which authorizers other than RBAC may read.
    #[must_use]
    pub fn with_extra(self, extra: BTreeMap<String, Vec<String>>) -> Self {
        if self.0.extra == extra {
            self
        } else {
            self.changed(|attributes| attributes.extra = extra)
        }
    }

    fn changed(mut self, change: impl FnOnce(&mut Attributes)) -> Self {
        let attributes = Arc::make_mut(&mut self.0);
        change(attributes);
        attributes.pack();
        self
    }

    /// The user that `--as` and `--as-group` give, with the groups that the API server adds.
    pub(crate) fn impersonated(user: &str, groups: &[impl AsRef<str>]) -> Self {
        let mut groups: Vec<&str> = groups.iter().map(AsRef::as_ref).collect();
        if groups.is_empty()
            && let Some(account) = service_account_of(user)
        {
            return Self::service_account(&account.namespace, &account.name);
        }
        if user == "system:anonymous" {
            groups.push("system:unauthenticated");
        } else if !groups.contains(&"system:unauthenticated") {
            groups.push("system:authenticated");
        }
        Self::user(user, groups)
    }

    /// The user that the API server has authenticated.
    pub(crate) fn authenticated(user: UserInfo) -> Self {
        Self::user(
            user.username.unwrap_or_default(),
            user.groups.unwrap_or_default(),
        )
        .with_uid(user.uid.unwrap_or_default())
        .with_extra(user.extra.unwrap_or_default())
    }

    /// The bytes of text that it holds.
    pub(super) fn text_len(&self) -> usize {
        let groups: usize = self
            .groups()
            .iter()
            .map(|group| group.len() + size_of::<Name>())
            .sum();
        let extra = self
            .extra()
            .iter()
            .flat_map(|(key, values)| values.iter().chain([key]));
        let extra: usize = extra.map(|text| text.len() + size_of::<String>()).sum();
        self.0.packed.0.len() + self.name().len() + self.uid().len() + groups + extra
    }

    pub(crate) fn name(&self) -> &str {
        &self.0.user
    }

    pub(crate) fn uid(&self) -> &str {
        &self.0.uid
    }

    pub(crate) fn groups(&self) -> &[Name] {
        &self.0.groups
    }

    pub(crate) fn extra(&self) -> &BTreeMap<String, Vec<String>> {
        &self.0.extra
    }

    pub(crate) fn account(&self) -> Option<Key> {
        service_account_of(self.name())
    }

    pub(crate) fn fingerprints(&self) -> &[u64] {
        &self.0.fingerprints
    }

    /// The API server lets this group do anything before it asks any authorizer.
    pub(crate) fn is_privileged(&self) -> bool {
        self.groups().iter().any(|group| group == "system:masters")
    }

    pub(crate) fn is(&self, subject: &Subject) -> bool {
        match subject.kind {
            SubjectKind::User => subject.name == self.name(),
            SubjectKind::Group => self.groups().binary_search(&subject.name).is_ok(),
            SubjectKind::ServiceAccount => {
                let account = self.name().strip_prefix(SERVICE_ACCOUNT_PREFIX);
                let name = account.and_then(|rest| {
                    rest.strip_prefix(subject.namespace.as_str())?
                        .strip_prefix(':')
                });
                name == Some(&subject.name)
            }
        }
    }

    /// The subject with which a binding would name exactly this user.
    pub(crate) fn subject(&self) -> Subject {
        match self.account() {
            Some(key) => Subject::account(key),
            None => Subject {
                kind: SubjectKind::User,
                namespace: Name::default(),
                name: self.0.user.clone(),
            },
        }
    }
}

fn service_account_of(user: &str) -> Option<Key> {
    let (namespace, name) = user.strip_prefix(SERVICE_ACCOUNT_PREFIX)?.split_once(':')?;
    (is_dns_label(namespace) && is_dns_subdomain(name)).then(|| Key::new(namespace, name))
}

impl Subject {
    pub(crate) fn account(key: Key) -> Self {
        Self {
            kind: SubjectKind::ServiceAccount,
            namespace: key.namespace,
            name: key.name,
        }
    }

    pub(crate) fn group(name: impl Into<Name>) -> Self {
        Self {
            kind: SubjectKind::Group,
            namespace: Name::default(),
            name: name.into(),
        }
    }

    /// A service account that is named as a user becomes a service account.
    pub(crate) fn normalized(&self) -> Self {
        match service_account_of(&self.name) {
            Some(key) if self.kind == SubjectKind::User => Self::account(key),
            _ => self.clone(),
        }
    }

    /// The namespace of the service account that it is, or whose accounts it is the group of.
    pub(crate) fn home(&self) -> Option<Name> {
        match self.kind {
            SubjectKind::ServiceAccount => Some(self.namespace.clone()),
            SubjectKind::User => Some(service_account_of(&self.name)?.namespace),
            SubjectKind::Group => Some(self.name.strip_prefix("system:serviceaccounts:")?.into()),
        }
    }

    /// Whether anybody who can reach the API server is it.
    pub(crate) fn is_anonymous(&self) -> bool {
        matches!(
            (self.kind, self.name.as_str()),
            (SubjectKind::Group, "system:unauthenticated")
                | (SubjectKind::User, "system:anonymous")
        )
    }

    /// Whether it takes in everybody, every user or every service account.
    pub(crate) fn is_everyone(&self) -> bool {
        let groups = ["system:authenticated", "system:serviceaccounts"];
        self.is_anonymous() || (self.kind == SubjectKind::Group && groups.contains(&&*self.name))
    }

    /// Whether it is a group that other subjects are in by their nature.
    pub(crate) fn is_implied_group(&self) -> bool {
        self.kind == SubjectKind::Group && (self.is_everyone() || self.home().is_some())
    }

    pub(crate) fn fingerprint(&self) -> u64 {
        match self.kind {
            SubjectKind::Group => fingerprint(true, &self.name),
            SubjectKind::User => fingerprint(false, &self.name),
            SubjectKind::ServiceAccount => fingerprint(
                false,
                &format!("{SERVICE_ACCOUNT_PREFIX}{}:{}", self.namespace, self.name),
            ),
        }
    }

    /// The least that anybody whom this subject names is known to be.
    pub(crate) fn identity(&self) -> Identity {
        match self.kind {
            SubjectKind::ServiceAccount => Identity::service_account(&self.namespace, &self.name),
            SubjectKind::User => Identity::impersonated(&self.name, &[] as &[&str]),
            SubjectKind::Group if self.name.starts_with("system:serviceaccounts:") => {
                Identity::impersonated("", &[&self.name, "system:serviceaccounts"])
            }
            SubjectKind::Group => Identity::impersonated("", &[&self.name]),
        }
    }
}
