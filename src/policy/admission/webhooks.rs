//! The admission webhooks that select a namespace.

use super::{Coverage, resources};
use crate::{
    base::Name,
    crd::effective_policy,
    model::{
        core::Namespace,
        vap::GROUP,
        webhook::{Configuration, Webhook},
    },
    snapshot::{Input, Inputs, Kind, NAMESPACES, Place, Snapshot, Table},
};

pub static MUTATING: Table<Configuration> = Table::cluster(
    GROUP,
    "MutatingWebhookConfiguration",
    "mutatingwebhookconfigurations",
);
pub static VALIDATING: Table<Configuration> = Table::cluster(
    GROUP,
    "ValidatingWebhookConfiguration",
    "validatingwebhookconfigurations",
);
pub static KINDS: [Kind; 2] = [MUTATING.kind(), VALIDATING.kind()];

/// A webhook, and the object that holds it.
pub struct Registered<'a> {
    pub kind: Kind,
    pub configuration: &'a Name,
    pub webhook: &'a Webhook,
}

impl Registered<'_> {
    /// Whether it is the one that enforces Guardrails.
    pub fn is_ours(&self) -> bool {
        self.webhook.name == "validate.inforce.dev"
    }
}

pub fn inputs() -> Inputs {
    Inputs::from([
        Input::new(Place::Own, [NAMESPACES.kind()]),
        Input::new(Place::Anywhere, KINDS),
    ])
    .and(Inputs::union(
        [&MUTATING, &VALIDATING].map(Inputs::resources_named_by),
    ))
}

/// In the order in which the server calls them.
pub fn registered(snapshot: &Snapshot) -> impl Iterator<Item = Registered<'_>> {
    [&MUTATING, &VALIDATING].into_iter().flat_map(|table| {
        snapshot.all(table).flat_map(|(key, configuration)| {
            configuration.webhooks.iter().map(|webhook| Registered {
                kind: table.kind(),
                configuration: &key.name,
                webhook,
            })
        })
    })
}

pub fn selecting(snapshot: &Snapshot, namespace: &Namespace) -> Vec<effective_policy::Webhook> {
    let entry = |Registered {
                     kind,
                     configuration,
                     webhook,
                 }| {
        let (coverage, reason) = resources::coverage(
            &webhook.criteria,
            None,
            namespace,
            &snapshot.catalog,
            |_| Coverage::Full,
        )
        .and(Coverage::partly_if(
            !webhook.match_conditions.is_empty(),
            "it has match conditions",
        ))
        .published()?;
        Some(effective_policy::Webhook {
            kind: kind.name().into(),
            configuration: configuration.to_string(),
            name: webhook.name.to_string(),
            failure_policy: webhook.failure_policy,
            coverage,
            reason,
        })
    };
    registered(snapshot).filter_map(entry).collect()
}
