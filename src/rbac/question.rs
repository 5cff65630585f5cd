//! Who asks to do what, and the answer.

use std::{
    collections::BTreeMap,
    fmt,
    hash::{BuildHasher, Hash, Hasher},
    sync::{Arc, LazyLock},
};

use foldhash::quality::RandomState;

use crate::{
    base::{Key, Name, is_dns_label, is_dns_subdomain},
    rbac::{Subject, SubjectKind, qualified},
};

const SERVICE_ACCOUNT_PREFIX: &str = "system:serviceaccount:";

/// A user as the API server's authorizers see it. Cloning is cheap.
#[derive(Clone, Debug)]
pub struct Identity(Arc<Attributes>);

#[derive(Clone, Debug, Default)]
struct Attributes {
    /// All the rest in one piece, with its hash, so that comparing two identities follows one pointer.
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
        [&self.user, &self.uid].into_iter().chain(&self.groups).for_each(|name| add(0xff, name));
        for (key, values) in &self.extra {
            add(0xfe, key);
            values.iter().for_each(|value| add(0xfd, value));
        }
        self.packed = (packed[..].into(), KEY.hash_one(&packed));
    }
}

fn fingerprint(is_group: bool, name: &str) -> u64 {
    KEY.hash_one((is_group, name))
}

impl Identity {
    /// A user with exactly these groups. Authenticated users are also in `system:authenticated`; name it.
    pub fn user(name: impl AsRef<str>, groups: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let user = Name::new(name);
        let mut groups: Vec<Name> = groups.into_iter().map(Name::new).collect();
        groups.sort_unstable();
        groups.dedup();
        let of_groups = groups.iter().map(|group| fingerprint(true, group));
        let fingerprints = [fingerprint(false, &user)].into_iter().chain(of_groups).collect();
        let mut attributes = Attributes { user, groups, fingerprints, ..Attributes::default() };
        attributes.pack();
        Self(Arc::new(attributes))
    }

    /// A service account with its three groups. It need not exist.
    pub fn service_account(namespace: &str, name: &str) -> Self {
        let groups = ["system:serviceaccounts", &format!("system:serviceaccounts:{namespace}"), "system:authenticated"];
        Self::user(format!("{SERVICE_ACCOUNT_PREFIX}{namespace}:{name}"), groups)
    }

    /// Sets the UID, which authorizers other than RBAC may read.
    #[must_use]
    pub fn with_uid(self, uid: impl AsRef<str>) -> Self {
        if self.0.uid == uid.as_ref() { self } else { self.changed(|it| it.uid = Name::new(uid)) }
    }

    /// Sets the extra attributes, which authorizers other than RBAC may read.
    #[must_use]
    pub fn with_extra(self, extra: BTreeMap<String, Vec<String>>) -> Self {
        if self.0.extra == extra { self } else { self.changed(|it| it.extra = extra) }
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
        if let Some(account) = service_account_of(user).filter(|_| groups.is_empty()) {
            return Self::service_account(&account.namespace, &account.name);
        }
        if user == "system:anonymous" {
            groups.push("system:unauthenticated");
        } else if !groups.contains(&"system:unauthenticated") {
            groups.push("system:authenticated");
        }
        Self::user(user, groups)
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
                let name = account.and_then(|it| it.strip_prefix(subject.namespace.as_str())?.strip_prefix(':'));
                name == Some(&subject.name)
            }
        }
    }

    /// The subject with which a binding would name exactly this user.
    pub(crate) fn subject(&self) -> Subject {
        match self.account() {
            Some(Key { namespace, name }) => Subject { kind: SubjectKind::ServiceAccount, namespace, name },
            None => Subject { kind: SubjectKind::User, namespace: Name::default(), name: self.0.user.clone() },
        }
    }
}

fn service_account_of(user: &str) -> Option<Key> {
    let (namespace, name) = user.strip_prefix(SERVICE_ACCOUNT_PREFIX)?.split_once(':')?;
    (is_dns_label(namespace) && is_dns_subdomain(name)).then(|| Key::new(namespace, name))
}

impl Subject {
    pub(crate) fn fingerprint(&self) -> u64 {
        match self.kind {
            SubjectKind::Group => fingerprint(true, &self.name),
            SubjectKind::User => fingerprint(false, &self.name),
            SubjectKind::ServiceAccount => {
                fingerprint(false, &format!("{SERVICE_ACCOUNT_PREFIX}{}:{}", self.namespace, self.name))
            }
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

/// A verb on a resource or on a non-resource URL.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Action {
    pub(crate) namespace: Name,
    pub(crate) group: Name,
    pub(crate) resource: Name,
    pub(crate) subresource: Name,
    pub(crate) name: Name,
    pub(crate) verb: Name,
    pub(crate) version: Name,
    pub(crate) path: Option<Arc<str>>,
    pub(crate) selectors: Option<Arc<Selectors>>,
}

/// Field and label selectors in the JSON form of a review. RBAC disregards them; other authorizers may not.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Selectors {
    pub field: Option<String>,
    pub label: Option<String>,
}

impl Action {
    /// A verb on every object of a resource in every namespace. The core group is `""`.
    pub fn resource(verb: &str, group: &str, resource: &str) -> Self {
        Self { verb: verb.into(), group: group.into(), resource: resource.into(), ..Self::default() }
    }

    /// A verb, in lower case, on a non-resource URL such as `/metrics`.
    pub fn path(verb: &str, path: &str) -> Self {
        Self { verb: verb.into(), path: Some(path.into()), ..Self::default() }
    }

    /// Narrows the action to one namespace.
    #[must_use]
    pub fn namespace(self, namespace: &str) -> Self {
        Self { namespace: namespace.into(), ..self }
    }

    /// Narrows the action to one object.
    #[must_use]
    pub fn name(self, name: &str) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Turns to a subresource, such as `log` or `scale`.
    #[must_use]
    pub fn subresource(self, subresource: &str) -> Self {
        Self { subresource: subresource.into(), ..self }
    }

    /// `pods` or `pods/log`, as a rule spells it.
    pub(crate) fn rule_resource(&self) -> Name {
        if self.subresource.is_empty() {
            self.resource.clone()
        } else {
            format!("{}/{}", self.resource, self.subresource).into()
        }
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(path) = &self.path {
            return write!(f, "{} {path}", self.verb);
        }
        write!(f, "{} {}", self.verb, qualified(&self.rule_resource(), &self.group))?;
        if !self.name.is_empty() {
            write!(f, " named {}", self.name)?;
        }
        if self.namespace.is_empty() { f.write_str(" cluster-wide") } else { write!(f, " in {}", self.namespace) }
    }
}

/// Everything that a SubjectAccessReview asks.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Question {
    pub(crate) who: Identity,
    pub(crate) action: Action,
}

impl Question {
    /// May `who` do `action`?
    pub fn new(who: &Identity, action: Action) -> Self {
        Self { who: who.clone(), action }
    }

    /// The bytes of text that a caller controls.
    pub(crate) fn text_len(&self) -> usize {
        let Self { who, action: it } = self;
        let names = [&it.namespace, &it.group, &it.resource, &it.subresource, &it.name, &it.verb, &it.version];
        let names = names.into_iter().filter(|name| name.is_heap_allocated()).map(|name| name.len());
        let groups = who.groups().iter().map(|group| group.len() + size_of::<Name>());
        let extra = who.extra().iter().flat_map(|(key, values)| values.iter().chain([key]));
        let selectors = it.selectors.iter().flat_map(|it| it.field.iter().chain(&it.label));
        let rest = [who.0.packed.0.len(), who.name().len(), who.uid().len(), it.path.as_deref().map_or(0, str::len)];
        names.chain(groups).chain(extra.chain(selectors).map(|text| text.len() + size_of::<String>())).chain(rest).sum()
    }
}

/// What the authorizers decided. A request that failed is an error, never a decision.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Decision {
    pub(crate) allowed: bool,
    pub(crate) denied: bool,
    pub(crate) reason: Name,
    pub(crate) evaluation_error: Name,
}

impl Decision {
    /// Whether the action is allowed.
    pub fn allowed(&self) -> bool {
        self.allowed
    }

    /// Whether an authorizer refused outright. If neither this nor [`allowed`](Self::allowed), none had an opinion.
    pub fn denied(&self) -> bool {
        self.denied
    }

    /// The API server's reason, which may be empty.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// What went wrong in an authorizer on the way to this decision.
    pub fn evaluation_error(&self) -> Option<&str> {
        Some(self.evaluation_error.as_str()).filter(|error| !error.is_empty())
    }

    /// Whether it is allowed, unless the authorizer that might have allowed it failed.
    pub(crate) fn conclusive(&self) -> Result<bool, String> {
        match self.evaluation_error() {
            Some(error) if !self.allowed => Err(format!("an authorizer failed: {error}")),
            _ => Ok(self.allowed),
        }
    }
}
