//! The DestinationRules that may change what a sidecar sends to a Service.

use std::collections::HashMap;

use super::DESTINATION_RULES;
use crate::{
    base::{Key, Labels, selects},
    model::istio::DestinationRule,
    snapshot::Snapshot,
};

type Found<'a> = (&'a Key, &'a DestinationRule);

/// Those of one namespace.
#[derive(Default)]
pub struct ClientTls<'a> {
    by_service: HashMap<Key, Vec<Found<'a>>>,
    /// Those whose host starts with a star.
    wide: Vec<Found<'a>>,
    /// Of those that are only for some clients.
    selectors: Vec<&'a Labels>,
}

impl<'a> ClientTls<'a> {
    pub fn of(snapshot: &'a Snapshot, namespace: &str) -> Self {
        let mut all = Self::default();
        for (key, rule) in snapshot.within(&DESTINATION_RULES, namespace) {
            all.selectors
                .extend((!rule.selector.is_empty()).then_some(&rule.selector));
            let mut parts = rule.host.split('.');
            match (parts.next(), parts.next()) {
                _ if rule.host.starts_with('*') => all.wide.push((key, rule)),
                (name, of) => {
                    let service = Key::new(of.unwrap_or(namespace), name.unwrap_or_default());
                    all.by_service.entry(service).or_default().push((key, rule));
                }
            }
        }
        all
    }

    pub fn is_empty(&self) -> bool {
        self.by_service.is_empty() && self.wide.is_empty()
    }

    /// Clients that get the same from this have the same rules.
    pub fn selecting(&self, client: &Labels) -> Vec<bool> {
        self.selectors
            .iter()
            .map(|own| selects(own, client))
            .collect()
    }

    pub fn for_service(&self, service: &Key) -> impl Iterator<Item = Found<'a>> {
        let covers = |(_, rule): &&Found<'_>| {
            let host = format!("{}.{}.svc.", service.name, service.namespace);
            let suffix = rule.host.trim_start_matches('*');
            // The cluster's domain is not known, so a host with `.svc.` in it may end in any.
            match suffix.split_once(".svc.") {
                Some((start, _)) => host.ends_with(&format!("{start}.svc.")),
                None => (host + "cluster.local").ends_with(suffix),
            }
        };
        let named = self.by_service.get(service).into_iter().flatten();
        named.chain(self.wide.iter().filter(covers)).copied()
    }
}
