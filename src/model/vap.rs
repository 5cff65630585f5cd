//! ValidatingAdmissionPolicies and their bindings. Of the mutating kinds we read only what they share
//! with these.

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    base::{Key, Name, Read, Selector, field, json::names},
    crd::effective_policy::{Action, FailurePolicy},
};

pub const GROUP: &str = "admissionregistration.k8s.io";

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Policy {
    pub match_constraints: MatchResources,
    pub param_kind: Option<ParamKind>,
    pub failure_policy: FailurePolicy,
    pub match_conditions: Vec<Named>,
    pub variables: Vec<Named>,
    pub validations: Vec<Validation>,
    pub audit_annotations: Vec<AuditAnnotation>,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ParamKind {
    pub api_version: Name,
    pub kind: Name,
}

#[derive(Debug, PartialEq, Deserialize)]
pub struct Named {
    pub name: Name,
    pub expression: String,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Validation {
    pub expression: String,
    pub message: Option<String>,
    pub message_expression: Option<String>,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AuditAnnotation {
    pub value_expression: String,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MatchResources {
    pub namespace_selector: Selector,
    pub object_selector: Selector,
    pub resource_rules: Vec<ResourceRule>,
    pub exclude_resource_rules: Vec<ResourceRule>,
    pub match_policy: Name,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ResourceRule {
    #[serde(deserialize_with = "names")]
    pub api_groups: Vec<Name>,
    pub api_versions: Vec<Name>,
    pub operations: Vec<Name>,
    pub resources: Vec<Name>,
    #[serde(deserialize_with = "names")]
    pub resource_names: Vec<Name>,
    pub scope: Name,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Binding {
    pub policy_name: Name,
    pub match_resources: MatchResources,
    pub param_ref: Option<ParamRef>,
    pub validation_actions: Vec<Action>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ParamRef {
    pub name: Name,
    pub namespace: Name,
    pub selector: Selector,
    pub parameter_not_found_action: Name,
}

impl Read for Policy {
    fn read(_: &Key, object: &Value) -> Result<Self> {
        field(object, "spec")
    }
}

impl Read for Binding {
    fn read(_: &Key, object: &Value) -> Result<Self> {
        field(object, "spec")
    }
}
