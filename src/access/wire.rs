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

pub fn text(value: &str) -> Text {
    (!value.is_empty()).then(|| value.into())
}

impl Spec {
    /// With no identity, it is the spec of a SelfSubjectAccessReview.
    pub fn new(who: Option<&Identity>, action: &Action) -> Self {
        let selectors = action.selectors.as_deref().cloned().unwrap_or_default();
        let json = |selector: Option<String>| serde_json::from_str(&selector?).ok();
        Self {
            resource_attributes: action.path.is_none().then(|| ResourceAttributes {
                namespace: text(&action.namespace),
                verb: text(&action.verb),
                group: text(&action.group),
                version: text(&action.version),
                resource: text(&action.resource),
                subresource: text(&action.subresource),
                name: text(&action.name),
                field_selector: json(selectors.field),
                label_selector: json(selectors.label),
            }),
            non_resource_attributes: action
                .path
                .as_ref()
                .map(|path| PathAttributes { path: text(path), verb: text(&action.verb) }),
            user: who.and_then(|who| text(who.name())),
            groups: who.map(|who| who.groups().to_vec()),
            extra: who.map(|who| who.extra().clone()).filter(|extra| !extra.is_empty()),
            uid: who.and_then(|who| text(who.uid())),
        }
    }

    pub fn identity(&self) -> Identity {
        Identity::user(self.user.as_deref().unwrap_or_default(), self.groups.iter().flatten())
            .with_uid(self.uid.as_deref().unwrap_or_default())
            .with_extra(self.extra.clone().unwrap_or_default())
    }

    /// `None` unless it has exactly one kind of attributes.
    pub fn action(&self) -> Option<Action> {
        let own = |text: &Text| text.clone().unwrap_or_default();
        let attributes = match (&self.resource_attributes, &self.non_resource_attributes) {
            (Some(attributes), None) => attributes,
            (None, Some(PathAttributes { path, verb })) => return Some(Action::path(&own(verb), &own(path))),
            _ => return None,
        };
        let [field, label] = [&attributes.field_selector, &attributes.label_selector]
            .map(|selector| selector.as_ref().map(Value::to_string));
        Some(Action {
            namespace: own(&attributes.namespace),
            group: own(&attributes.group),
            resource: own(&attributes.resource),
            subresource: own(&attributes.subresource),
            name: own(&attributes.name),
            verb: own(&attributes.verb),
            version: own(&attributes.version),
            path: None,
            selectors: (field.is_some() || label.is_some()).then(|| Arc::new(Selectors { field, label })),
        })
    }
}

impl From<Status> for Decision {
    fn from(Status { allowed, denied, reason, evaluation_error }: Status) -> Self {
        Self { allowed, denied, reason, evaluation_error }
    }
}

impl From<Decision> for Status {
    fn from(Decision { allowed, denied, reason, evaluation_error }: Decision) -> Self {
        Self { allowed, denied, reason, evaluation_error }
    }
}
