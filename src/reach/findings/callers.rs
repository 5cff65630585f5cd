//! Values in an AuthorizationPolicy that can match nothing, or less than they seem to.

use super::Survey;
use crate::{
    base::text::did_you_mean,
    crd::effective_policy::DataPlane,
    finding::Rule,
    model::istio::{
        AuthorizationPolicy, MeshConfig,
        authorization::{Action, Attribute, Test},
    },
    policy::mesh::authorization::patterns::{self, Named},
};

impl Survey<'_, '_> {
    pub(super) fn values(&mut self, policy: &AuthorizationPolicy) {
        let key = &policy.attachment.key;
        for test in policy.tests() {
            for (index, value) in test.values.iter().enumerate() {
                let found = misspelt(policy.action, test, value, self.area.config);
                if let Some((rule, message)) = found.or_else(|| self.unused(test, value)) {
                    self.flag_mesh(rule, key, test.path.clone().index(index), message);
                }
            }
        }
    }

    fn unused(&self, test: &Test, value: &str) -> Option<(Rule, String)> {
        let (namespace, account) = match Named::by(&test.attribute, value, &self.namespace.name) {
            Named::Account(namespace, account) => (namespace, Some(account)),
            Named::Namespace(namespace) => (namespace, None),
            Named::Pattern | Named::Alike => return None,
        };
        // It may be a workload of another mesh.
        let domain = value
            .split('/')
            .next()
            .filter(|_| test.attribute == Attribute::Principal);
        if domain.is_some_and(|own| {
            own != MeshConfig::DEFAULT_TRUST_DOMAIN
                && !patterns::trust_domain(own, self.area.config)
        }) {
            return None;
        }
        // Istio makes the workload of a Gateway, so files lack it.
        let is_made = |name: &str| {
            name.ends_with("-istio")
                || self
                    .nodes
                    .iter()
                    .any(|node| node.any_waypoint() == Some(name))
        };
        let residents = self.elsewhere.residents(namespace)?;
        let mut callers = residents.running_as(account).peekable();
        let Some(first) = callers.peek().copied() else {
            let message = match account {
                Some(account) if !self.snapshot.catalog.is_live() && is_made(account) => {
                    return None;
                }
                Some(account) => {
                    let guess = did_you_mean(account, residents.accounts());
                    format!("no workload in {namespace} runs as {account}{guess}")
                }
                None => format!("there is no workload in a namespace {namespace}"),
            };
            return Some((Rule::CallerUnknown, message));
        };
        let is_outside = callers.all(|own| own.plane == DataPlane::None && !own.is_in_doubt);
        is_outside.then(|| {
            let name = first.pod.full_name();
            let message = format!(
                "{name} is never seen as this, since it has no identity outside the mesh: {}",
                first.why_outside
            );
            (Rule::CallerOutsideMesh, message)
        })
    }
}

fn misspelt(
    action: Action,
    test: &Test,
    value: &str,
    config: &MeshConfig,
) -> Option<(Rule, String)> {
    let default_domain = MeshConfig::DEFAULT_TRUST_DOMAIN;
    let parts = Vec::from_iter(value.split('/'));
    match test.attribute {
        Attribute::Principal if value.starts_with("spiffe://") => Some((
            Rule::PrincipalMalformed,
            "never matches: leave out spiffe://".into(),
        )),
        Attribute::Principal | Attribute::Path
            if patterns::has_literal_star(value) && !patterns::is_template(value) =>
        {
            let message = format!(
                "a star counts only at the start or the end, so {value} matches only a literal one"
            );
            Some((Rule::LiteralStar, message))
        }
        Attribute::Principal
            if !value.contains('*') && !matches!(parts[..], [_, "ns", _, "sa", _]) =>
        {
            let message = format!(
                "never matches: a principal reads {}/ns/NAMESPACE/sa/ACCOUNT",
                config.trust_domain()
            );
            Some((Rule::PrincipalMalformed, message))
        }
        Attribute::Principal
            if parts[0] == default_domain
                && parts.len() != 5
                && config.trust_domain() != default_domain =>
        {
            let message = format!(
                "never matches: {default_domain} stands for the trust domain {} only in a value of five parts",
                config.trust_domain()
            );
            Some((Rule::PrincipalMalformed, message))
        }
        Attribute::Host if action == Action::Deny && !test.is_negated => {
            let has_variant = |own: &str| {
                own.strip_prefix(value)
                    .is_some_and(|rest| rest.starts_with(':') || rest == "*")
            };
            let is_exact = !value.ends_with('*') && !value.contains(':');
            (is_exact && !test.values.iter().any(|own| has_variant(own))).then(|| {
                (
                    Rule::HostWithoutPort,
                    format!("a Host header of {value} with a port gets past this"),
                )
            })
        }
        _ => None,
    }
}
