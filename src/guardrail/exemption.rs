//! Which failures a Guardrail accepts, and until when.

use k8s_openapi::jiff::Timestamp;

use super::Guardrail;
use crate::{
    base::{Name, text::did_you_mean},
    crd::guardrail::{Exemption, GuardrailSpec},
    snapshot::Snapshot,
};

/// `None` for a day that there is not.
fn expiry(exemption: &Exemption) -> Option<Timestamp> {
    let text = &exemption.expires;
    let time = if text.contains('T') { "" } else { "T00:00:00Z" };
    format!("{text}{time}").parse().ok()
}

pub fn is_active(exemption: &Exemption, now: Timestamp) -> bool {
    expiry(exemption).is_some_and(|expiry| now < expiry)
}

pub fn describe(exemption: &Exemption) -> String {
    let Exemption {
        reason,
        owner,
        expires,
        ..
    } = exemption;
    format!("exempt until {expires}, owned by {owner}: {reason}")
}

/// Each with the position of its exemption, and its field.
pub fn mistakes(spec: &GuardrailSpec) -> Vec<(usize, &'static str, String)> {
    let names = || spec.assertions.iter().map(|own| own.name.as_str());
    let mut mistakes = Vec::new();
    for (index, exemption) in spec.exemptions.iter().enumerate() {
        if expiry(exemption).is_none() {
            let why = format!("{} is no date; write one as 2027-03-01", exemption.expires);
            mistakes.push((index, "expires", why));
        }
        for name in exemption
            .assertions
            .iter()
            .flatten()
            .filter(|name| names().all(|own| own != *name))
        {
            let why = format!(
                "there is no assertion {name}{}",
                did_you_mean(name, names())
            );
            mistakes.push((index, "assertions", why));
        }
    }
    mistakes
}

impl Guardrail {
    /// Those in force for an assertion in a namespace. With `None`, those that are in every namespace.
    pub(super) fn exemptions<'a>(
        &'a self,
        assertion: &'a str,
        namespace: Option<&'a str>,
        now: Timestamp,
    ) -> impl Iterator<Item = &'a Exemption> {
        let covers = |list: &Option<Vec<Name>>, name: Option<&str>| {
            list.as_ref()
                .is_none_or(|list| list.iter().any(|own| Some(own.as_str()) == name))
        };
        self.spec.exemptions.iter().filter(move |own| {
            covers(&own.assertions, Some(assertion))
                && covers(&own.namespaces, namespace)
                && is_active(own, now)
        })
    }

    /// Whether no assertion need hold in the namespace.
    pub fn exempts_wholly(&self, namespace: &str, now: Timestamp) -> bool {
        self.spec.assertions.iter().all(|assertion| {
            let mut exemptions = self.exemptions(&assertion.name, Some(namespace), now);
            exemptions.any(|own| own.subjects.is_none())
        })
    }

    /// When the next of its exemptions lapses.
    pub fn next_expiry(&self, now: Timestamp) -> Option<Timestamp> {
        let expiries = self.spec.exemptions.iter().filter_map(expiry);
        expiries.filter(|expiry| now < *expiry).min()
    }
}

/// The same, of the guardrails that select a namespace.
pub fn next_expiry(snapshot: &Snapshot, namespace: &str, now: Timestamp) -> Option<Timestamp> {
    let selecting = super::selecting(snapshot, snapshot.namespace(namespace)?);
    selecting.filter_map(|own| own.next_expiry(now)).min()
}
