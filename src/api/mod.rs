//! Our own resource types and, of foreign kinds, only the fields that we read.

#![allow(clippy::duplicated_attributes, reason = "printer columns share their types")]

pub mod admission;
pub mod core;
pub mod effective_policy;
pub mod executor;
pub mod guardrail;
pub mod istio;
pub mod kyverno;
mod meta;
pub mod ocm;
pub mod rbac;
pub mod status;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;

pub use meta::{
    Key, Labels, Name, Read, Selector, field, is_dns_label, is_dns_subdomain, is_label_value, is_qualified_name,
    split_api_version,
};

pub const GROUP: &str = "inforce.dev";
pub const API_VERSION: &str = "inforce.dev/v1alpha1";

/// The definitions that `crds/` holds.
pub fn definitions() -> [CustomResourceDefinition; 3] {
    [effective_policy::EffectivePolicy::crd(), executor::Executor::crd(), guardrail::Guardrail::crd()]
}
