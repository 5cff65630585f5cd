//! The ALLOW rule that comes nearest to matching, and how it misses.

use std::net::IpAddr;

use super::{
    Attempt, Authorizer, Caller, Enforcer, RuleOf,
    matching::{Match, Matcher},
};
use crate::{
    base::text::{join, some_of},
    model::istio::authorization::{Action, Attribute, Test},
};

const SHOWN_VALUES: usize = 3;

/// How a test fails, and by how many letters.
struct Miss {
    spelling: usize,
    text: String,
}

impl<'a> Authorizer<'a> {
    pub fn nearest_miss(
        &self,
        enforcer: Enforcer,
        attempt: Attempt<'_>,
    ) -> Option<(RuleOf<'a>, String)> {
        let jwt_rules = self.jwt_rules();
        let matcher = self.matcher(enforcer, attempt, &jwt_rules);
        let rules = self.with(Action::Allow).flat_map(RuleOf::all);
        let (rule, misses) = rules
            .map(|rule| (rule, misses(&matcher, rule)))
            .filter(|(_, misses)| !misses.is_empty())
            .min_by_key(|(_, misses)| distance(misses))?;
        Some((rule, join(misses.iter().map(|miss| &miss.text), "; ")))
    }
}

fn distance(misses: &[Miss]) -> (usize, usize) {
    (misses.len(), misses.iter().map(|miss| miss.spelling).sum())
}

fn misses(matcher: &Matcher<'_>, of: RuleOf<'_>) -> Vec<Miss> {
    let of_entry = |entry: &Vec<Test>| {
        let failing = matcher
            .applied(entry)
            .filter(|test| matcher.test(test, of.home()) == Match::No);
        Vec::from_iter(failing.map(|test| miss(matcher, test)))
    };
    let groups = of.rule.groups.iter();
    let nearest =
        groups.filter_map(|entries| entries.iter().map(of_entry).min_by_key(|own| distance(own)));
    let mut misses = Vec::from_iter(nearest.flatten());
    if let Some(test) = of.rule.tests().find(|test| matcher.enforcer.cannot(test)) {
        let why = match matcher.enforcer {
            Enforcer::Ztunnel => "ztunnel cannot see that without a waypoint",
            _ => "the port is not HTTP",
        };
        misses.push(Miss {
            spelling: 0,
            text: format!("is dropped, since it tests {} and {why}", test.name),
        });
    }
    misses
}

fn miss(matcher: &Matcher<'_>, test: &Test) -> Miss {
    let (subject, actual) = actual(matcher, &test.attribute);
    let mut values = Vec::from_iter(test.values.iter().map(|value| value.as_str()));
    let spelling = |value: &str| strsim::levenshtein(value, actual.as_deref().unwrap_or_default());
    values.sort_by_cached_key(|value| spelling(value));
    let spelling = values.first().map_or(0, |nearest| spelling(nearest));

    // What principals have in common only hides where they differ.
    let mut actual = actual.as_deref();
    let shared = actual.and_then(|own| Some(&own[..=own.find("/sa/")?]));
    if let Some(shared) = shared.filter(|shared| values.iter().all(|own| own.starts_with(shared))) {
        values = values.iter().map(|value| &value[shared.len()..]).collect();
        actual = actual.map(|own| &own[shared.len()..]);
    }
    let values = some_of(values, SHOWN_VALUES, ", ");
    let wanted = match (&test.attribute, test.is_negated) {
        (Attribute::Principal, false) => format!("allows {values}"),
        (_, false) => format!("allows {} {values}", test.name),
        (_, true) => format!("leaves out {values}"),
    };
    let text = match actual {
        Some(actual) => format!("{wanted}, and {subject} is {actual}"),
        None => format!("{wanted}, and {subject}"),
    };
    Miss { spelling, text }
}

/// What the attribute is about and its value, or else a clause that says why it has none.
fn actual(matcher: &Matcher<'_>, attribute: &Attribute) -> (&'static str, Option<String>) {
    let Attempt {
        caller, request, ..
    } = matcher.attempt;
    let addresses = |subject, all: &[IpAddr]| match all {
        [] => ("pods have no address there", None),
        _ => (subject, Some(join(all, ", "))),
    };
    match (attribute, caller, &request.token) {
        (Attribute::Principal, Caller::Known(own), _) => ("the caller", Some(own.principal.into())),
        (Attribute::Namespace, Caller::Known(own), _) => {
            ("the caller's", Some(own.namespace.into()))
        }
        (Attribute::ServiceAccount, Caller::Known(own), _) => (
            "the caller's",
            Some(format!("{}/{}", own.namespace, own.account)),
        ),
        (Attribute::TrustDomain, Caller::Known(_), _) => {
            ("the mesh's", Some(matcher.config.trust_domain().into()))
        }
        _ if attribute.is_of_identity() => ("without mTLS the caller has no identity", None),
        _ if attribute.is_of_token() && matcher.jwt_rules.is_empty() => {
            ("with no RequestAuthentication every token is ignored", None)
        }
        (Attribute::RequestPrincipal, _, Some(token)) => (
            "the token's",
            Some(format!("{}/{}", token.issuer, token.subject)),
        ),
        (Attribute::Claim(name), _, Some(token)) => match &token.claim(name)[..] {
            [] => ("the token lacks that claim", None),
            members => ("the token's", Some(join(members, ", "))),
        },
        _ if attribute.is_of_token() => ("the request has no token", None),
        (Attribute::Header(name), ..) => match matcher.header(name) {
            Some(value) => ("the request's", Some(value)),
            None => ("the request lacks that header", None),
        },
        (Attribute::RemoteIp, ..) if request.header("x-forwarded-for").is_some() => {
            ("X-Forwarded-For", request.header("x-forwarded-for"))
        }
        (Attribute::SourceIp | Attribute::RemoteIp, ..) => {
            addresses("the caller", matcher.attempt.source)
        }
        (Attribute::DestinationIp, ..) => addresses("the pod", matcher.attempt.destination),
        (Attribute::Port, ..) => ("the pod's port", Some(matcher.attempt.port.to_string())),
        (Attribute::Method, ..) if request.method.is_some() => {
            ("the method", request.method.clone())
        }
        (Attribute::Host, ..) if request.host().is_some() => ("the host", request.host()),
        (Attribute::Path, ..) if request.path.is_some() => (
            "the path",
            request.normal_path(matcher.config.normalization()),
        ),
        _ => ("every request has one", None),
    }
}
