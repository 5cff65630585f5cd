//! How an Executor's objects are applied. Doc comments are what `kubectl explain` prints.

use std::{fmt, ops::Not};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::Name;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Method {
    Apply,
    ServerSide,
    Replace,
    Flux,
    Helm,
    Argocd,
    Ocm,
}

impl Method {
    pub fn is_kubectl(self) -> bool {
        matches!(self, Self::Apply | Self::ServerSide | Self::Replace)
    }
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The deployer's settings that change which rights it needs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Options {
    /// For helm and argocd: it applies server-side, and so creates by name. Default: true for helm, false for argocd.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server_side: Option<bool>,
    /// For helm and argocd: it replaces an object that exists, which takes update.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub replace: bool,
    /// It deletes an object that cannot be changed in place, and makes it again.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub force: bool,
    /// It deletes its objects when it is deleted itself.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub teardown: bool,
    /// How it waits for its objects to be healthy: poll as Flux does, watch as helm --wait does, or legacy as Helm 3 does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wait: Option<Wait>,
    /// For helm: where it keeps its releases, as Secrets. Default: the Executor's namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub storage_namespace: Option<Name>,
    /// For helm: the namespace that --create-namespace makes.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub create_namespace: Option<Name>,
}

impl Options {
    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Wait {
    Poll,
    Watch,
    Legacy,
}
