//! The kinds of `policies.kyverno.io`, which are written in CEL, and the exceptions to them.

use anyhow::Result;
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use serde::Deserialize;
use serde_json::Value;

use super::{Linted, for_lint};
use crate::{
    base::{Key, Memo, Name, Read, field, json::holds_something},
    crd::effective_policy::Action,
    model::vap::MatchResources,
};

/// Any of the policy kinds of `policies.kyverno.io`.
#[derive(Debug, PartialEq)]
pub struct CelPolicy {
    pub match_constraints: MatchResources,
    pub conditional: bool,
    pub validation_actions: Vec<Action>,
    pub admission: bool,
    pub background: bool,
    /// It is evaluated on JSON payloads, not on Kubernetes objects.
    pub off_cluster: bool,
    pub generated: bool,
    pub manifest: Value,
    pub linted: Memo<Linted>,
}

impl Read for CelPolicy {
    fn read(_: &Key, object: &Value) -> Result<Self> {
        let spec = &object["spec"];
        Ok(Self {
            match_constraints: field(object, "spec.matchConstraints")?,
            conditional: holds_something(&spec["matchConditions"])
                || holds_something(&spec["conditions"]),
            validation_actions: field(object, "spec.validationActions")?,
            admission: spec["evaluation"]["admission"]["enabled"] != false,
            background: spec["evaluation"]["background"]["enabled"] != false,
            off_cluster: !matches!(
                spec["evaluation"]["mode"].as_str(),
                None | Some("" | "Kubernetes")
            ),
            generated: object["status"]["generated"] == true,
            manifest: for_lint(object),
            linted: Memo::default(),
        })
    }
}

/// A `policies.kyverno.io` PolicyException.
#[derive(Debug, PartialEq)]
pub struct CelException {
    pub policies: Vec<PolicyRef>,
    pub conditional: bool,
    pub expires: Option<Timestamp>,
}

#[derive(Debug, PartialEq, Deserialize)]
pub struct PolicyRef {
    pub kind: Name,
    pub name: Name,
}

impl Read for CelException {
    fn read(_: &Key, object: &Value) -> Result<Self> {
        Ok(Self {
            policies: field(object, "spec.policyRefs")?,
            conditional: ["matchConditions", "images", "allowedValues"]
                .iter()
                .any(|field| holds_something(&object["spec"][field])),
            expires: field::<Option<Time>>(object, "spec.expiresAt")?.map(|time| time.0),
        })
    }
}
