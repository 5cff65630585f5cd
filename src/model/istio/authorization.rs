//! AuthorizationPolicy. Its `from`, `to` and `when` are three ways to write the same tests, and are
//! read into one.

use std::fmt;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Attachment, DRY_RUN_ANNOTATION, is_dry_run, validate};
use crate::{
    base::{
        Key, Name, Read, field,
        text::{join, some_of},
    },
    finding::{Node, Path},
};

const SHOWN_VALUES: usize = 10;

#[derive(Debug, PartialEq)]
pub struct AuthorizationPolicy {
    pub attachment: Attachment,
    pub action: Action,
    /// Whom a CUSTOM policy asks.
    pub provider: Name,
    pub dry_run: bool,
    pub rules: Vec<Rule>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Action {
    #[default]
    Allow,
    Deny,
    Audit,
    Custom,
}

/// It matches if every group does. A group is the `from`, the `to`, or one `when`.
#[derive(Debug, PartialEq)]
pub struct Rule {
    pub groups: Vec<Group>,
}

/// It matches if any entry does.
pub type Group = Vec<Entry>;

/// It matches if every test does.
pub type Entry = Vec<Test>;

/// It holds if any value matches or, negated, if none does.
#[derive(Debug, PartialEq)]
pub struct Test {
    pub attribute: Attribute,
    pub is_negated: bool,
    pub values: Vec<Name>,
    /// The field, or the key of a `when`.
    pub name: Name,
    pub is_when: bool,
    pub path: Path,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Attribute {
    Principal,
    Namespace,
    ServiceAccount,
    TrustDomain,
    SourceIp,
    RemoteIp,
    DestinationIp,
    Port,
    Host,
    Method,
    Path,
    /// In lower case.
    Header(Name),
    RequestPrincipal,
    /// A nested one has dots between its names.
    Claim(Name),
    /// One that is not evaluated.
    Other,
}

impl Attribute {
    fn of_field(name: &str) -> Self {
        match name {
            "principals" => Self::Principal,
            "namespaces" => Self::Namespace,
            "serviceaccounts" => Self::ServiceAccount,
            "trustdomains" => Self::TrustDomain,
            "ipblocks" => Self::SourceIp,
            "remoteipblocks" => Self::RemoteIp,
            "requestprincipals" => Self::RequestPrincipal,
            "ports" => Self::Port,
            "hosts" => Self::Host,
            "methods" => Self::Method,
            "paths" => Self::Path,
            _ => Self::Other,
        }
    }

    fn of_key(key: &str) -> Self {
        let bracketed = |start| key.strip_prefix(start)?.strip_suffix(']');
        if let Some(name) = bracketed("request.headers[") {
            return Self::Header(name.to_lowercase().into());
        }
        if let Some(names) = bracketed("request.auth.claims[") {
            return Self::Claim(names.replace("][", ".").into());
        }
        match key {
            "source.principal" => Self::Principal,
            "source.namespace" => Self::Namespace,
            "source.serviceAccount" => Self::ServiceAccount,
            "source.trustDomain" => Self::TrustDomain,
            "source.ip" => Self::SourceIp,
            "remote.ip" => Self::RemoteIp,
            "destination.ip" => Self::DestinationIp,
            "destination.port" => Self::Port,
            "request.auth.principal" => Self::RequestPrincipal,
            "request.auth.audiences" => Self::Claim("aud".into()),
            "request.auth.presenter" => Self::Claim("azp".into()),
            _ => Self::Other,
        }
    }

    pub fn is_http(&self) -> bool {
        matches!(
            self,
            Self::Host | Self::Method | Self::Path | Self::Header(_)
        ) || self.is_of_token()
    }

    pub fn is_of_token(&self) -> bool {
        matches!(self, Self::RequestPrincipal | Self::Claim(_))
    }

    pub fn is_of_caller(&self) -> bool {
        matches!(self, Self::SourceIp | Self::RemoteIp) || self.is_of_identity()
    }

    /// Whether it is read from the caller's certificate.
    pub fn is_of_identity(&self) -> bool {
        matches!(
            self,
            Self::Principal | Self::Namespace | Self::ServiceAccount | Self::TrustDomain
        )
    }
}

impl Read for AuthorizationPolicy {
    fn read(key: &Key, object: &Value) -> Result<Self> {
        validate::ensure_valid_as("AuthorizationPolicy", object)?;
        let spec = Node::root(object).get("spec");
        Ok(Self {
            attachment: Attachment::read(key, object)?,
            action: field(object, "spec.action")?,
            provider: field(object, "spec.provider.name")?,
            dry_run: is_dry_run(&object["metadata"]["annotations"][DRY_RUN_ANNOTATION]),
            rules: spec.list("rules").map(|rule| Rule::read(&rule)).collect(),
        })
    }
}

impl AuthorizationPolicy {
    /// Whether it decides anything.
    pub fn is_enforced(&self) -> bool {
        !self.dry_run && self.action != Action::Audit
    }

    pub fn tests(&self) -> impl Iterator<Item = &Test> {
        self.rules.iter().flat_map(Rule::tests)
    }

    pub fn matches_everything(&self) -> bool {
        self.rules.iter().any(Rule::matches_everything)
    }
}

impl AsRef<Attachment> for AuthorizationPolicy {
    fn as_ref(&self) -> &Attachment {
        &self.attachment
    }
}

impl Rule {
    fn read(rule: &Node<'_>) -> Self {
        let entries = |list, holder| {
            rule.list(list)
                .map(|own| of_fields(&own.get(holder)))
                .collect()
        };
        let mut groups: Vec<Group> = vec![entries("from", "source"), entries("to", "operation")];
        groups.extend(rule.list("when").map(|when| vec![of_when(&when)]));
        groups.retain(|group| !group.is_empty());
        Self { groups }
    }

    pub fn tests(&self) -> impl Iterator<Item = &Test> {
        self.groups.iter().flatten().flatten()
    }

    pub fn matches_everything(&self) -> bool {
        self.groups
            .iter()
            .all(|group| group.iter().any(Vec::is_empty))
    }
}

impl Rule {
    /// Whether it asks no more than that the caller is somewhere, or is some workload of the mesh.
    pub fn is_sweeping(&self) -> bool {
        let is_empty = |test: &Test| {
            let is_anything = |value: &Name| ["*", "/*", "0.0.0.0/0"].contains(&value.as_str());
            let is_optional =
                test.attribute.is_of_token() || matches!(test.attribute, Attribute::Header(_));
            !test.is_negated && !is_optional && test.values.iter().any(is_anything)
        };
        let mut groups = self.groups.iter();
        groups.all(|entries| entries.iter().any(|tests| tests.iter().all(is_empty)))
    }

    /// Without the values of headers, which may be shared secrets. A status has more readers than the
    /// policy.
    pub fn show_discreetly(&self) -> String {
        let show = |test: &Test| match test.attribute {
            Attribute::Header(_) => format!("a test of {}", test.name),
            _ => test.to_string(),
        };
        let of_group = |entries: &Group| {
            entries
                .iter()
                .map(|tests| tests.iter().map(show).collect())
                .collect()
        };
        show_groups::<String>(&Vec::from_iter(self.groups.iter().map(of_group)))
    }
}

fn test(attribute: Attribute, name: &str, values: &Node<'_>) -> Option<Test> {
    values.is_set().then(|| Test {
        attribute,
        is_negated: false,
        values: values.items().map(|value| value.text().into()).collect(),
        name: name.into(),
        is_when: false,
        path: values.path(),
    })
}

fn of_fields(holder: &Node<'_>) -> Entry {
    let tests = holder.fields().filter_map(|(name, values)| {
        let positive = name.strip_prefix("not");
        let attribute = Attribute::of_field(&positive.unwrap_or(name).to_lowercase());
        Some(Test {
            is_negated: positive.is_some(),
            ..test(attribute, name, &values)?
        })
    });
    tests.collect()
}

fn of_when(when: &Node<'_>) -> Entry {
    let key = when.text_of("key");
    let tests = ["values", "notValues"].into_iter().filter_map(|field| {
        Some(Test {
            is_negated: field == "notValues",
            is_when: true,
            ..test(Attribute::of_key(key), key, &when.get(field))?
        })
    });
    tests.collect()
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Test {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let not = if self.is_when && self.is_negated {
            " not"
        } else {
            ""
        };
        write!(
            f,
            "{}{not} {}",
            self.name,
            some_of(&self.values, SHOWN_VALUES, ", ")
        )
    }
}

/// Such as `namespaces shop and (methods GET or paths /health)`.
pub fn show_groups<T: fmt::Display>(groups: &[Vec<Vec<T>>]) -> String {
    let group = |entries: &Vec<Vec<T>>| {
        let text = join(entries.iter().map(|tests| join(tests, " and ")), " or ");
        if entries.len() > 1 && groups.len() > 1 {
            format!("({text})")
        } else {
            text
        }
    };
    let limiting = groups
        .iter()
        .filter(|group| !group.iter().any(Vec::is_empty));
    join(limiting.map(group), " and ")
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.matches_everything() {
            f.write_str("everything")
        } else {
            f.write_str(&show_groups(&self.groups))
        }
    }
}
