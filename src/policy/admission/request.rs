//! A write as admission sees it, and whether a policy or binding selects it.

use serde_json::{Value, json};

use super::resources::{has, resource_covers};
use crate::{
    base::{Key, Labels, field},
    catalog::Resource,
    model::{
        core::Namespace,
        vap as admission,
        vap::{MatchResources, ResourceRule},
    },
    rbac::{Action, Identity},
};

pub struct Request<'a> {
    pub who: &'a Identity,
    pub resource: &'a Resource,
    pub version: &'a str,
    pub key: &'a Key,
    pub object: &'a Value,
    /// Present for an update.
    pub old_object: Option<&'a Value>,
    /// The namespace that the object is in, if it is in one.
    pub namespace: Option<&'a Namespace>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Selected {
    No,
    /// Only through another version of the resource, to which the server would first convert the object.
    Converted,
    Yes,
}

fn labels(object: &Value) -> Labels {
    field(object, "metadata.labels").unwrap_or_default()
}

impl Request<'_> {
    pub fn operation(&self) -> &'static str {
        if self.old_object.is_some() { "UPDATE" } else { "CREATE" }
    }

    /// Nothing may stand between an administrator and the policies themselves.
    pub fn is_exempt(&self) -> bool {
        let Resource { group, plural, .. } = self.resource;
        (group == admission::GROUP && plural.contains("admissionpolic"))
            || plural.ends_with("reviews") && group.ends_with(".k8s.io")
    }

    /// With no `resourceRules` a binding keeps every resource, and a policy has none.
    pub fn selected_by(&self, criteria: &MatchResources, is_binding: bool) -> Selected {
        let in_namespace = match self.namespace {
            _ if self.resource.is_namespaces() => criteria.namespace_selector.matches(&labels(self.object)),
            Some(namespace) => criteria.namespace_selector.matches(&namespace.labels),
            None => true,
        };
        let by_labels = [self.object]
            .into_iter()
            .chain(self.old_object)
            .any(|object| criteria.object_selector.matches(&labels(object)));
        let by_rules =
            |rules: &[ResourceRule]| rules.iter().map(|rule| self.rule(rule, criteria.match_policy != "Exact")).max();
        if !in_namespace || !by_labels || by_rules(&criteria.exclude_resource_rules) > Some(Selected::No) {
            return Selected::No;
        }
        match by_rules(&criteria.resource_rules) {
            // A binding's versions do not decide what the policy is shown.
            None | Some(Selected::Converted) if is_binding => Selected::Yes,
            selected => selected.unwrap_or(Selected::No),
        }
    }

    fn rule(&self, rule: &ResourceRule, equivalent: bool) -> Selected {
        let Resource { group, plural, namespaced, versions, .. } = self.resource;
        let selected = has(&rule.operations, self.operation())
            && has(&rule.api_groups, group)
            && rule.resources.iter().any(|pattern| resource_covers(pattern, plural))
            && (rule.resource_names.is_empty() || rule.resource_names.contains(&self.key.name))
            && rule.scope != if *namespaced { "Cluster" } else { "Namespaced" };
        match () {
            () if selected && has(&rule.api_versions, self.version) => Selected::Yes,
            () if selected && equivalent && versions.iter().any(|version| has(&rule.api_versions, version)) => {
                Selected::Converted
            }
            () => Selected::No,
        }
    }

    /// A Namespace's own name stands as the namespace of a write to it.
    fn namespace_attribute(&self) -> &str {
        if self.resource.is_namespaces() { &self.key.name } else { &self.key.namespace }
    }

    /// `authorizer.requestResource`.
    pub(super) fn action(&self) -> Action {
        Action::resource("", &self.resource.group, &self.resource.plural)
            .namespace(self.namespace_attribute())
            .name(&self.key.name)
    }

    /// The `request` of CEL expressions. Empty fields are absent, as on the wire.
    pub(super) fn to_json(&self) -> Value {
        let Resource { group, kind, plural, .. } = self.resource;
        let kind = json!({"group": group, "version": self.version, "kind": kind});
        let resource = json!({"group": group, "version": self.version, "resource": plural});
        let options = if self.old_object.is_some() { "UpdateOptions" } else { "CreateOptions" };
        let filled = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        let extra = Some(self.who.extra()).filter(|extra| !extra.is_empty());
        let mut request = json!({
            "kind": kind, "requestKind": kind, "resource": resource, "requestResource": resource,
            "name": filled(&self.key.name), "namespace": filled(self.namespace_attribute()),
            "operation": self.operation(), "dryRun": false, "options": {"apiVersion": "meta.k8s.io/v1", "kind": options},
            "userInfo": {"username": self.who.name(), "uid": filled(self.who.uid()), "groups": self.who.groups(), "extra": extra},
        });
        crate::base::json::drop_nulls(&mut request);
        request
    }
}
