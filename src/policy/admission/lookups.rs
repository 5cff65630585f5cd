//! The resources that admission policies name, and so the changes to the catalog that concern them.

use serde_json::Value;

use crate::{
    base::json::items,
    catalog::{Catalog, Redefined},
    model::{
        kyverno::{self, CelPolicy, KindPattern},
        vap::{self, MatchResources},
        webhook::Configuration,
    },
    snapshot::NamesResources,
};

impl NamesResources for vap::Policy {
    fn is_redefined(&self, redefined: &Redefined, _: &Catalog) -> bool {
        has_rule_for(&self.match_constraints, redefined)
    }
}

impl NamesResources for Configuration {
    fn is_redefined(&self, redefined: &Redefined, _: &Catalog) -> bool {
        let mut webhooks = self.webhooks.iter();
        webhooks.any(|webhook| has_rule_for(&webhook.criteria, redefined))
    }
}

impl NamesResources for CelPolicy {
    fn is_redefined(&self, redefined: &Redefined, _: &Catalog) -> bool {
        has_rule_for(&self.match_constraints, redefined)
    }
}

impl NamesResources for kyverno::Policy {
    fn is_redefined(&self, redefined: &Redefined, _: &Catalog) -> bool {
        let mut kinds: Vec<_> = kyverno::CONTROLLERS.map(KindPattern::from).into();
        gather_kinds(&self.manifest["spec"], &mut kinds);
        let is_redefined =
            |kind: &KindPattern| kind.is_wildcard() || redefined.includes(&kind.kind);
        redefined.doubts_differ || (!redefined.is_empty() && kinds.iter().any(is_redefined))
    }
}

fn has_rule_for(constraints: &MatchResources, redefined: &Redefined) -> bool {
    let rules = constraints.resource_rules.iter();
    let mut resources = rules.flat_map(|rule| &rule.resources);
    redefined.doubts_differ
        || resources.any(|resource| resource.split('/').any(|part| redefined.includes(part)))
}

/// From every `kind` and `kinds`, wherever it stands, so that none that lint looks up is missed.
fn gather_kinds(value: &Value, kinds: &mut Vec<KindPattern>) {
    if let Some(kind) = value["kind"].as_str() {
        let api_version = value["apiVersion"].as_str().unwrap_or_default();
        kinds.push(KindPattern::of_target(api_version, kind));
    }
    let listed = items(&value["kinds"]).iter().filter_map(Value::as_str);
    kinds.extend(listed.map(KindPattern::from));
    let fields = value.as_object().into_iter().flat_map(|own| own.values());
    for inner in fields.chain(items(value)) {
        gather_kinds(inner, kinds);
    }
}
