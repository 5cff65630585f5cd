//! What the AuthorizationPolicies and RequestAuthentications on a workload make of a connection or a
//! request.
//!
//! <https://istio.io/latest/docs/reference/config/security/authorization-policy/>

mod matching;
mod near_miss;
pub mod patterns;
mod request;

use std::fmt;

pub use matching::{Attempt, Caller, Enforcer};
pub use patterns::Identity;
pub use request::{Request, Token};

use crate::{
    base::{Gap, Truth, text::join},
    finding::Path,
    model::istio::{
        AuthorizationPolicy, JwtRule, MeshConfig, RequestAuthentication,
        authorization::{Action, Rule, Test, show_groups},
    },
};
use matching::{Match, Matcher};

/// The policies that are enforced on one workload.
#[derive(PartialEq)]
pub struct Authorizer<'a> {
    pub policies: Vec<&'a AuthorizationPolicy>,
    pub authentications: Vec<&'a RequestAuthentication>,
    pub config: &'a MeshConfig,
    /// False if that is only Istio's default.
    pub is_config_read: bool,
    pub is_gateway: bool,
}

#[derive(Clone, Copy)]
pub struct RuleOf<'a> {
    pub policy: &'a AuthorizationPolicy,
    pub index: usize,
    pub rule: &'a Rule,
}

#[derive(Clone)]
pub struct Decision<'a> {
    /// Whether any request gets through.
    pub allowed: Truth,
    /// What else a request must meet, where it was not given whole.
    pub conditions: Vec<String>,
    pub why: Why<'a>,
}

#[derive(Clone, Copy)]
pub enum Why<'a> {
    /// No proxy sees the connection.
    Unseen,
    /// No ALLOW policy attaches.
    Unguarded,
    Matches(RuleOf<'a>),
    /// No rule of any ALLOW policy does.
    Unmatched,
    NoProvider(RuleOf<'a>),
    BadToken(&'a RequestAuthentication, &'static str),
}

impl<'a> RuleOf<'a> {
    pub fn all(policy: &'a AuthorizationPolicy) -> impl Iterator<Item = Self> {
        let rules = policy.rules.iter().enumerate();
        rules.map(move |(index, rule)| Self {
            policy,
            index,
            rule,
        })
    }

    pub fn path(&self) -> Path {
        Path::of(&["spec", "rules"]).index(self.index)
    }

    fn home(&self) -> &str {
        &self.policy.attachment.key.namespace
    }
}

impl fmt::Display for RuleOf<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "AuthorizationPolicy {} rules[{}]",
            self.policy.attachment.key, self.index
        )
    }
}

impl<'a> Decision<'a> {
    pub fn new(allowed: Truth, why: Why<'a>) -> Self {
        Self {
            allowed,
            conditions: Vec::new(),
            why,
        }
    }

    /// Keeps the first thing that is unknown, and the rule that it is in.
    fn doubt(&mut self, gap: Gap, rule: RuleOf<'a>) {
        if self.allowed == Truth::Yes {
            self.allowed = Truth::Unknown(gap);
            self.why = Why::Matches(rule);
        }
    }
}

impl<'a> Authorizer<'a> {
    pub fn with(&self, action: Action) -> impl Iterator<Item = &'a AuthorizationPolicy> {
        let policies = self.policies.iter().copied();
        policies.filter(move |policy| policy.action == action)
    }

    fn jwt_rules(&self) -> Vec<&'a JwtRule> {
        self.authentications
            .iter()
            .flat_map(|own| &own.rules)
            .collect()
    }

    fn matcher<'m>(
        &'m self,
        enforcer: Enforcer,
        attempt: Attempt<'m>,
        jwt_rules: &'m [&'m JwtRule],
    ) -> Matcher<'m> {
        Matcher {
            attempt,
            enforcer,
            config: self.config,
            jwt_rules,
            is_gateway: self.is_gateway,
        }
    }

    /// In Istio's order: CUSTOM, the token, DENY, ALLOW.
    pub fn decide(&self, enforcer: Enforcer, attempt: Attempt<'_>) -> Decision<'a> {
        let jwt_rules = self.jwt_rules();
        let matcher = self.matcher(enforcer, attempt, &jwt_rules);
        let matching = |action| {
            let rules = self.with(action).flat_map(RuleOf::all);
            let matches = rules.map(|own| (own, matcher.rule(own.policy, own.rule)));
            Vec::from_iter(matches.filter(|(_, found)| *found != Match::No))
        };
        let mut decision = self.by_allow(&matcher, matching(Action::Allow));
        for (rule, found) in matching(Action::Custom) {
            let provider = &rule.policy.provider;
            let is_undefined = self.is_config_read && !self.config.has_provider(provider);
            match found {
                _ if enforcer == Enforcer::Ztunnel => {}
                Match::Yes if is_undefined => {
                    return Decision::new(Truth::No, Why::NoProvider(rule));
                }
                _ => decision.doubt(
                    Gap::new(format_args!("{rule} leaves it to the provider {provider}")),
                    rule,
                ),
            }
        }
        if enforcer == Enforcer::Http {
            if let Some((policy, why)) = self.refusing_token(attempt.request) {
                return Decision::new(Truth::No, Why::BadToken(policy, why));
            }
            if attempt.request.token.is_none() && jwt_rules.iter().any(|own| own.demands_token()) {
                decision.conditions.push("only with a token".into());
            }
        }
        for (rule, found) in matching(Action::Deny) {
            match found {
                Match::Unknown(gap) => decision.doubt(gap, rule),
                Match::Depends => decision
                    .conditions
                    .push(format!("not {}", open_part(&matcher, rule))),
                _ => return Decision::new(Truth::No, Why::Matches(rule)),
            }
        }
        if decision.allowed == Truth::No {
            decision.conditions.clear();
        }
        decision
    }

    fn by_allow(&self, matcher: &Matcher<'_>, matching: Vec<(RuleOf<'a>, Match)>) -> Decision<'a> {
        if self.with(Action::Allow).next().is_none() {
            return Decision::new(Truth::Yes, Why::Unguarded);
        }
        let Some((best, found)) = matching.iter().rev().max_by_key(|(_, found)| found) else {
            return Decision::new(Truth::No, Why::Unmatched);
        };
        let mut decision = Decision::new(Truth::Yes, Why::Matches(*best));
        match found {
            Match::Unknown(gap) => decision.allowed = Truth::Unknown(gap.clone()),
            Match::Depends => {
                let open = matching
                    .iter()
                    .filter(|(_, found)| *found == Match::Depends);
                let ways = join(open.map(|(rule, _)| open_part(matcher, *rule)), "; or ");
                decision.conditions.push(format!("only {ways}"));
            }
            Match::Yes | Match::No => {}
        }
        decision
    }

    fn refusing_token(
        &self,
        request: &Request,
    ) -> Option<(&'a RequestAuthentication, &'static str)> {
        let first_with = |wanted: &dyn Fn(&JwtRule) -> bool| {
            let mut policies = self.authentications.iter().copied();
            policies.find(|policy| policy.rules.iter().any(wanted))
        };
        let Some(token) = &request.token else {
            let demanding = first_with(&JwtRule::demands_token).filter(|_| request.is_complete());
            return Some((demanding?, "demands a token"));
        };
        let has_issuer = |rule: &JwtRule| rule.issuer.is_empty() || rule.issuer == token.issuer;
        let has_audience = |rule: &JwtRule| {
            let mut own = token.claim("aud").into_iter();
            rule.audiences.is_empty()
                || own.any(|own| rule.audiences.iter().any(|listed| listed == own))
        };
        if first_with(&|rule| has_issuer(rule) && has_audience(rule)).is_some() {
            return None;
        }
        match first_with(&has_issuer) {
            Some(policy) => Some((policy, "does not list the token's audience")),
            None => Some((first_with(&|_| true)?, "does not list the token's issuer")),
        }
    }
}

/// What is left of a rule once all that is known has been put in.
fn open_part(matcher: &Matcher<'_>, of: RuleOf<'_>) -> String {
    let is_open = |test: &&Test| matcher.test(test, of.home()) != Match::Yes;
    let mut groups: Vec<Vec<Vec<&Test>>> = Vec::new();
    for entries in &of.rule.groups {
        let possible = entries
            .iter()
            .filter(|entry| matcher.entry(entry, of.home()) != Match::No);
        let open =
            Vec::from_iter(possible.map(|entry| Vec::from_iter(entry.iter().filter(is_open))));
        if !open.iter().any(Vec::is_empty) {
            groups.push(open);
        }
    }
    show_groups(&groups)
}
