//! Our three custom resources, as they are stored. Doc comments on their fields are what
//! `kubectl explain` prints.

#![allow(
    clippy::duplicated_attributes,
    reason = "printer columns share their types"
)]

pub mod effective_policy;
pub mod executor;
pub mod guardrail;
pub mod method;
mod object;
pub mod status;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;

pub use object::{Object, WithSpec, WithStatus};

pub const GROUP: &str = "inforce.dev";
pub const API_VERSION: &str = "inforce.dev/v1alpha1";

/// The definitions that `crds/` holds.
pub fn definitions() -> [CustomResourceDefinition; 3] {
    [
        effective_policy::EffectivePolicy::crd(),
        executor::Executor::crd(),
        guardrail::Guardrail::crd(),
    ]
}
