//! Whether a rule matches a connection or a request, as one kind of proxy would have it.

use std::net::IpAddr;

use super::{Identity, Request, Token, patterns};
use crate::{
    base::Gap,
    model::{
        istio::{
            AuthorizationPolicy, JwtRule, MeshConfig,
            authorization::{Action, Attribute, Rule, Test},
        },
        network::Block,
    },
};

/// In this order, `and` is the least and `or` the greatest.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Match {
    No,
    Unknown(Gap),
    /// On a part of the request that was not given.
    Depends,
    Yes,
}

impl From<bool> for Match {
    fn from(holds: bool) -> Self {
        if holds { Self::Yes } else { Self::No }
    }
}

/// What enforces the policies on a port.
#[derive(Clone, Copy, PartialEq)]
pub enum Enforcer {
    Http,
    /// A sidecar, on a port that is not HTTP.
    Tcp,
    Ztunnel,
}

#[derive(Clone, Copy)]
pub enum Caller<'a> {
    /// It does not use mTLS.
    Anonymous,
    Known(Identity<'a>),
    Unknown(&'a Gap),
}

/// A connection, or a request on it. Addresses that are not known are empty.
#[derive(Clone, Copy)]
pub struct Attempt<'a> {
    pub caller: Caller<'a>,
    pub source: &'a [IpAddr],
    pub destination: &'a [IpAddr],
    pub port: u16,
    pub request: &'a Request,
}

pub struct Matcher<'a> {
    pub attempt: Attempt<'a>,
    pub enforcer: Enforcer,
    pub config: &'a MeshConfig,
    /// Without any, a token is ignored.
    pub jwt_rules: &'a [&'a JwtRule],
    /// A gateway may be set to skip proxies in `X-Forwarded-For`.
    pub is_gateway: bool,
}

impl Enforcer {
    /// An ALLOW rule with such a test is dropped, and any other rule only loses the test.
    pub fn cannot(self, test: &Test) -> bool {
        use Attribute::*;
        match self {
            Self::Http => false,
            Self::Tcp => test.attribute.is_http(),
            Self::Ztunnel if test.is_when => !matches!(
                test.attribute,
                SourceIp | Namespace | Principal | DestinationIp | Port
            ),
            Self::Ztunnel => test.attribute.is_http() || test.attribute == RemoteIp,
        }
    }

    fn applies(self, test: &Test) -> bool {
        let is_skipped = self == Self::Ztunnel && test.attribute == Attribute::TrustDomain;
        !self.cannot(test) && !is_skipped
    }
}

impl Matcher<'_> {
    pub fn rule(&self, policy: &AuthorizationPolicy, rule: &Rule) -> Match {
        if policy.action == Action::Allow && rule.tests().any(|test| self.enforcer.cannot(test)) {
            return Match::No;
        }
        let home = &policy.attachment.key.namespace;
        let group =
            |entries: &Vec<Vec<Test>>| entries.iter().map(|entry| self.entry(entry, home)).max();
        let groups = rule.groups.iter().filter_map(group);
        groups.min().unwrap_or(Match::Yes)
    }

    /// An entry that is left with no test matches everything on a sidecar, and nothing on ztunnel.
    pub fn entry(&self, entry: &[Test], home: &str) -> Match {
        let tests = self.applied(entry).map(|test| self.test(test, home));
        tests
            .min()
            .unwrap_or((self.enforcer != Enforcer::Ztunnel).into())
    }

    pub fn applied<'t>(&self, entry: &'t [Test]) -> impl Iterator<Item = &'t Test> {
        entry.iter().filter(|test| self.enforcer.applies(test))
    }

    /// `home` is the policy's namespace.
    pub fn test(&self, test: &Test, home: &str) -> Match {
        let values = test
            .values
            .iter()
            .map(|value| self.value(test, value, home));
        match values.max().unwrap_or(Match::No) {
            Match::No if test.is_negated => Match::Yes,
            Match::Yes if test.is_negated => Match::No,
            other => other,
        }
    }

    fn value(&self, test: &Test, value: &str, home: &str) -> Match {
        let Attempt { request, .. } = self.attempt;
        // Every request has a method, a path and a host.
        let always = |given: Option<String>, matches: &dyn Fn(&str) -> bool| match given {
            Some(text) => matches(&text).into(),
            None if value == "*" => Match::Yes,
            None => Match::Depends,
        };
        match &test.attribute {
            Attribute::Principal
            | Attribute::Namespace
            | Attribute::ServiceAccount
            | Attribute::TrustDomain => match self.attempt.caller {
                Caller::Anonymous => Match::No,
                Caller::Unknown(gap) => Match::Unknown(gap.clone()),
                Caller::Known(identity) => {
                    let (attribute, config) = (&test.attribute, self.config);
                    self.enforcer
                        .names(attribute, value, home, identity, config)
                        .into()
                }
            },
            Attribute::SourceIp => in_block(value, self.attempt.source),
            Attribute::DestinationIp => in_block(value, self.attempt.destination),
            Attribute::RemoteIp => self.remote(value),
            Attribute::Port => (value.parse() == Ok(self.attempt.port)).into(),
            Attribute::Method => always(request.method.clone(), &|own| patterns::text(value, own)),
            Attribute::Path => {
                let path = request.normal_path(self.config.normalization());
                always(path, &|own| patterns::path(value, own))
            }
            Attribute::Host => always(request.host(), &|own| {
                patterns::text(&value.to_lowercase(), &own.to_lowercase())
            }),
            Attribute::Header(name) if name == "host" || name == ":authority" => {
                always(request.host(), &|own| patterns::text(value, own))
            }
            Attribute::Header(name) => match self.header(name) {
                Some(own) => (value == "*" || patterns::text(value, &own)).into(),
                None => self.absent(),
            },
            Attribute::RequestPrincipal => self.of_token(|token| {
                patterns::request_principal(value, &token.issuer, &token.subject)
            }),
            Attribute::Claim(name) => self.of_token(|token| self.has_claim(token, name, value)),
            Attribute::Other => {
                Match::Unknown(Gap::new(format_args!("{} is not evaluated", test.name)))
            }
        }
    }

    /// One that is filled from a claim is never the caller's own.
    pub fn header(&self, name: &str) -> Option<String> {
        let request = self.attempt.request;
        let mut copies = self
            .jwt_rules
            .iter()
            .flat_map(|rule| &rule.output_claim_to_headers);
        match copies.find(|own| own.header.eq_ignore_ascii_case(name)) {
            Some(copy) => Some((*request.token.as_ref()?.claim(&copy.claim).first()?).into()),
            None => request.header(name),
        }
    }

    fn absent(&self) -> Match {
        if self.attempt.request.is_complete() {
            Match::No
        } else {
            Match::Depends
        }
    }

    fn of_token(&self, matches: impl Fn(&Token) -> bool) -> Match {
        match &self.attempt.request.token {
            _ if self.jwt_rules.is_empty() => Match::No,
            Some(token) => matches(token).into(),
            None => self.absent(),
        }
    }

    fn has_claim(&self, token: &Token, name: &str, pattern: &str) -> bool {
        let mut listed = self
            .jwt_rules
            .iter()
            .flat_map(|rule| &rule.space_delimited_claims);
        let is_split = ["scope", "permission"].contains(&name) || listed.any(|own| own == name);
        let mut members = token.claim(name);
        if let (true, [only]) = (is_split, &members[..]) {
            members = only.split(' ').collect();
        }
        members.iter().any(|member| patterns::text(pattern, member))
    }

    /// The last entry of `X-Forwarded-For`, which the caller may set as it likes.
    fn remote(&self, block: &str) -> Match {
        let request = self.attempt.request;
        let of_source = || in_block(block, self.attempt.source);
        match request.header("x-forwarded-for") {
            _ if self.enforcer != Enforcer::Http => of_source(),
            Some(_) if self.is_gateway => Match::Unknown(Gap::new(
                "which entry of X-Forwarded-For a gateway reads depends on numTrustedProxies",
            )),
            Some(list) => match list.rsplit(',').next().map(|last| last.trim().parse()) {
                Some(Ok(address)) => in_block(block, &[address]),
                _ => of_source(),
            },
            None if request.is_complete() => of_source(),
            None => Match::Depends,
        }
    }
}

impl Enforcer {
    /// Whether a value of one of the identity's attributes names it.
    pub fn names(
        self,
        attribute: &Attribute,
        value: &str,
        home: &str,
        identity: Identity<'_>,
        config: &MeshConfig,
    ) -> bool {
        match (attribute, self) {
            (Attribute::Principal, Self::Ztunnel) => patterns::text(value, identity.principal),
            (Attribute::Principal, _) => patterns::principal(value, identity, config),
            (Attribute::Namespace, Self::Ztunnel) => patterns::text(value, identity.namespace),
            (Attribute::Namespace, _) => patterns::namespace(value, identity),
            (Attribute::ServiceAccount, _) => {
                patterns::account(value, home) == (identity.namespace, identity.account)
            }
            _ => patterns::trust_domain(value, config),
        }
    }
}

fn in_block(block: &str, addresses: &[IpAddr]) -> Match {
    let Some(block) = Block::parse(block) else {
        return Match::No;
    };
    let inside = addresses.iter().filter(|own| block.contains(own)).count();
    match addresses.len() {
        0 if block.cidr.prefix_len() == 0 && block.cidr.addr().is_ipv4() => Match::Yes,
        0 if !block.may_hold_pods() => Match::No,
        0 => Match::Unknown(Gap::new(format_args!(
            "the pod's address is not known, and may be in {block}"
        ))),
        all if inside == 0 || inside == all => (inside == all).into(),
        _ => Match::Unknown(Gap::new(format_args!(
            "only some of the pods are in {block}"
        ))),
    }
}
