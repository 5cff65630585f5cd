//! A write as admission sees it, and whether a policy or binding selects it.
//!
//! Selection follows `pkg/admission/plugin/policy/matching/matching.go` of `k8s.io/apiserver`.

use std::{borrow::Cow, collections::BTreeMap};

use serde::Serialize;
use serde_json::{Value, json};

use super::resources::{has, resource_covers};
use crate::{
    base::{Key, Labels, Name, Selector, field},
    catalog::Resource,
    cel::unknown,
    model::{
        core::Namespace,
        vap::{self, MatchResources, ResourceRule},
    },
    rbac::{Action, Identity},
};

#[derive(Clone, Copy)]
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
    pub options: Options,
}

#[derive(Clone, Copy, Default)]
pub struct Options {
    /// kubectl names one, and then also asks for strict validation. A controller does neither.
    pub field_manager: Option<&'static str>,
    pub dry_run: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Selected {
    No,
    /// Only through another version of the resource, to which the server would first convert the
    /// object.
    Converted,
    Yes,
}

pub(super) fn labels(object: &Value) -> Labels {
    field(object, "metadata.labels").unwrap_or_default()
}

impl Request<'_> {
    pub fn operation(&self) -> &'static str {
        if self.old_object.is_some() {
            "UPDATE"
        } else {
            "CREATE"
        }
    }

    pub fn is_for_pods(&self) -> bool {
        self.resource.group.is_empty() && self.resource.plural == "pods"
    }

    /// The server applies no policy to the policies themselves, so that a bad one can always be
    /// mended, nor to reviews.
    pub fn is_exempt(&self) -> bool {
        let Resource { group, plural, .. } = self.resource;
        let is_policy = group == vap::GROUP && plural.contains("admissionpolic");
        let is_review = plural.ends_with("reviews") && group.ends_with(".k8s.io");
        is_policy || is_review
    }

    /// With no `resourceRules` a binding keeps every resource, and a policy has none.
    pub fn selected_by(&self, criteria: &MatchResources, is_binding: bool) -> Selected {
        if !self.matches_namespace(&criteria.namespace_selector)
            || !self.matches_object(&criteria.object_selector)
        {
            return Selected::No;
        }
        if self.by_rules(&criteria.exclude_resource_rules, &criteria.match_policy) != Selected::No {
            return Selected::No;
        }
        if is_binding && criteria.resource_rules.is_empty() {
            return Selected::Yes;
        }
        match self.by_rules(&criteria.resource_rules, &criteria.match_policy) {
            // Only the policy's own rules decide which version it is shown, so a binding's cause no
            // conversion.
            Selected::Converted if is_binding => Selected::Yes,
            selected => selected,
        }
    }

    /// What a namespaceSelector is matched against. A Namespace is matched by its own new labels,
    /// and any other cluster-scoped object always.
    pub(super) fn namespace_labels(&self) -> Option<Cow<'_, Labels>> {
        if self.resource.is_namespaces() {
            return Some(Cow::Owned(labels(self.object)));
        }
        Some(Cow::Borrowed(&self.namespace?.labels))
    }

    fn matches_namespace(&self, selector: &Selector) -> bool {
        self.namespace_labels()
            .is_none_or(|labels| selector.matches(&labels))
    }

    fn matches_object(&self, selector: &Selector) -> bool {
        selector.matches(&labels(self.object))
            || self
                .old_object
                .is_some_and(|old| selector.matches(&labels(old)))
    }

    fn by_rules(&self, rules: &[ResourceRule], match_policy: &str) -> Selected {
        rules
            .iter()
            .map(|rule| self.by_rule(rule, match_policy))
            .max()
            .unwrap_or(Selected::No)
    }

    fn by_rule(&self, rule: &ResourceRule, match_policy: &str) -> Selected {
        let Resource {
            group,
            plural,
            namespaced,
            versions,
            ..
        } = self.resource;
        let other_scope = if *namespaced { "Cluster" } else { "Namespaced" };
        let selected = has(&rule.operations, self.operation())
            && has(&rule.api_groups, group)
            && rule
                .resources
                .iter()
                .any(|pattern| resource_covers(pattern, plural))
            && (rule.resource_names.is_empty() || rule.resource_names.contains(&self.key.name))
            && rule.scope != other_scope;
        if !selected {
            return Selected::No;
        }
        if has(&rule.api_versions, self.version) {
            return Selected::Yes;
        }
        let names_another_version = versions
            .iter()
            .any(|version| has(&rule.api_versions, version));
        if names_another_version && match_policy != "Exact" {
            Selected::Converted
        } else {
            Selected::No
        }
    }

    /// A Namespace's own name stands as the namespace of a write to it.
    pub(super) fn namespace_attribute(&self) -> &str {
        if self.resource.is_namespaces() {
            &self.key.name
        } else {
            &self.key.namespace
        }
    }

    /// `authorizer.requestResource`.
    pub(super) fn action(&self) -> Action {
        Action::resource("", &self.resource.group, &self.resource.plural)
            .namespace(self.namespace_attribute())
            .name(&self.key.name)
    }

    /// The `namespaceObject` of CEL expressions.
    pub(super) fn namespace_object(&self) -> Value {
        let Some(namespace) = self.namespace else {
            return Value::Null;
        };
        let mut object = namespace.to_json();
        for field in ["creationTimestamp", "resourceVersion", "uid"] {
            object["metadata"][field] = "".into();
            let why = format!("the namespace's {field} is not known");
            unknown::mark(&mut object["metadata"], field, &why);
        }
        object
    }

    /// The `request` of CEL expressions. Empty fields are absent, as on the wire.
    pub(super) fn to_json(self) -> Value {
        let Resource {
            group,
            kind,
            plural,
            ..
        } = self.resource;
        let version = self.version;
        let kind = GroupVersionKind {
            group,
            version,
            kind,
        };
        let resource = GroupVersionResource {
            group,
            version,
            resource: plural,
        };
        // The server adds this group after the user's own.
        let mut groups = self.who.groups().to_vec();
        groups.sort_by_key(|group| group == "system:authenticated");
        let request = AdmissionRequest {
            kind,
            request_kind: kind,
            resource,
            request_resource: resource,
            name: &self.key.name,
            namespace: self.namespace_attribute(),
            operation: self.operation(),
            dry_run: self.options.dry_run,
            options: WriteOptions {
                api_version: "meta.k8s.io/v1",
                field_manager: self.options.field_manager,
                field_validation: self.options.field_manager.map(|_| "Strict"),
                dry_run: self.options.dry_run.then_some(["All"]),
                kind: if self.old_object.is_some() {
                    "UpdateOptions"
                } else {
                    "CreateOptions"
                },
            },
            user_info: UserInfo {
                username: self.who.name(),
                uid: self.who.uid(),
                groups: &groups,
                extra: self.who.extra(),
            },
        };
        json!(request)
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct AdmissionRequest<'a> {
    kind: GroupVersionKind<'a>,
    request_kind: GroupVersionKind<'a>,
    resource: GroupVersionResource<'a>,
    request_resource: GroupVersionResource<'a>,
    #[serde(skip_serializing_if = "str::is_empty")]
    name: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    namespace: &'a str,
    operation: &'a str,
    dry_run: bool,
    options: WriteOptions,
    user_info: UserInfo<'a>,
}

#[derive(Clone, Copy, Serialize)]
struct GroupVersionKind<'a> {
    group: &'a str,
    version: &'a str,
    kind: &'a str,
}

#[derive(Clone, Copy, Serialize)]
struct GroupVersionResource<'a> {
    group: &'a str,
    version: &'a str,
    resource: &'a str,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct WriteOptions {
    api_version: &'static str,
    kind: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    field_manager: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    field_validation: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    dry_run: Option<[&'static str; 1]>,
}

#[derive(Serialize)]
struct UserInfo<'a> {
    username: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    uid: &'a str,
    groups: &'a [Name],
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    extra: &'a BTreeMap<String, Vec<String>>,
}
