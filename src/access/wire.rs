//! A review's spec and status in JSON, as we send and as we serve them.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    base::Name,
    rbac::{Action, Decision, Identity, Selectors},
};

/// Clients write `null` for a field that they leave unset.
type Text = Option<Name>;

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource_attributes: Option<ResourceAttributes>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub non_resource_attributes: Option<PathAttributes>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Text,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub groups: Option<Vec<Name>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub extra: Option<BTreeMap<String, Vec<String>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uid: Text,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ResourceAttributes {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Text,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verb: Text,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Text,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Text,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource: Text,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subresource: Text,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Text,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub field_selector: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label_selector: Option<Value>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct PathAttributes {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Text,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verb: Text,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub allowed: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub denied: bool,
    #[serde(default, skip_serializing_if = "str::is_empty")]
    pub reason: Name,
    #[serde(default, skip_serializing_if = "str::is_empty")]
    pub evaluation_error: Name,
}

/// An empty string is left off the wire.
pub fn text(value: &str) -> Text {
    if value.is_empty() {
        None
    } else {
        Some(value.into())
    }
}

fn or_empty(text: &Text) -> Name {
    text.clone().unwrap_or_default()
}

impl ResourceAttributes {
    fn new(action: &Action) -> Self {
        let selectors = action.selectors.as_deref().cloned().unwrap_or_default();
        let parse = |selector: String| serde_json::from_str(&selector).ok();
        Self {
            namespace: text(&action.namespace),
            verb: text(&action.verb),
            group: text(&action.group),
            version: text(&action.version),
            resource: text(&action.resource),
            subresource: text(&action.subresource),
            name: text(&action.name),
            field_selector: selectors.field.and_then(parse),
            label_selector: selectors.label.and_then(parse),
        }
    }

    fn action(&self) -> Action {
        Action {
            namespace: or_empty(&self.namespace),
            group: or_empty(&self.group),
            resource: or_empty(&self.resource),
            subresource: or_empty(&self.subresource),
            name: or_empty(&self.name),
            verb: or_empty(&self.verb),
            version: or_empty(&self.version),
            path: None,
            selectors: self.selectors(),
        }
    }

    fn selectors(&self) -> Option<Arc<Selectors>> {
        if self.field_selector.is_none() && self.label_selector.is_none() {
            return None;
        }
        Some(Arc::new(Selectors {
            field: self.field_selector.as_ref().map(Value::to_string),
            label: self.label_selector.as_ref().map(Value::to_string),
        }))
    }
}

impl Spec {
    /// With no identity, it is the spec of a SelfSubjectAccessReview.
    pub fn new(who: Option<&Identity>, action: &Action) -> Self {
        let mut spec = Self::default();
        match &action.path {
            Some(path) => {
                spec.non_resource_attributes = Some(PathAttributes {
                    path: text(path),
                    verb: text(&action.verb),
                })
            }
            None => spec.resource_attributes = Some(ResourceAttributes::new(action)),
        }
        if let Some(who) = who {
            spec.user = text(who.name());
            spec.groups = Some(who.groups().to_vec());
            spec.uid = text(who.uid());
            if !who.extra().is_empty() {
                spec.extra = Some(who.extra().clone());
            }
        }
        spec
    }

    pub fn identity(&self) -> Identity {
        Identity::user(
            self.user.as_deref().unwrap_or_default(),
            self.groups.iter().flatten(),
        )
        .with_uid(self.uid.as_deref().unwrap_or_default())
        .with_extra(self.extra.clone().unwrap_or_default())
    }

    /// `None` unless it has exactly one kind of attributes.
    pub fn action(&self) -> Option<Action> {
        match (&self.resource_attributes, &self.non_resource_attributes) {
            (Some(attributes), None) => Some(attributes.action()),
            (None, Some(PathAttributes { path, verb })) => {
                Some(Action::path(&or_empty(verb), &or_empty(path)))
            }
            _ => None,
        }
    }
}

impl From<Status> for Decision {
    fn from(
        Status {
            allowed,
            denied,
            reason,
            evaluation_error,
        }: Status,
    ) -> Self {
        Self {
            allowed,
            denied,
            reason,
            evaluation_error,
        }
    }
}

impl From<Decision> for Status {
    fn from(
        Decision {
            allowed,
            denied,
            reason,
            evaluation_error,
        }: Decision,
    ) -> Self {
        Self {
            allowed,
            denied,
            reason,
            evaluation_error,
        }
    }
}
