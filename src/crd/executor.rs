//! The Executor resource. Doc comments on fields are what `kubectl explain` prints.

use kube::{CustomResource, KubeSchema};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    base::{Gap, Name, Truth},
    crd::{
        method::{Method, Options},
        status::{Condition, Status, cap, find, truth_of},
    },
};

pub const AUTHORIZED: &str = "Authorized";
/// The reason why a derived Executor that cannot follow its source is neither authorized nor denied.
pub const OUTDATED: &str = "SourceOutdated";
/// On an Executor that mirrors a ManifestWork: the name of the managed cluster on the hub.
pub const MIRROR_LABEL: &str = "inforce.dev/mirrored-from";
/// On an Executor that is derived from Flux or Argo CD: the kind of its source.
pub const DERIVED_LABEL: &str = "inforce.dev/derived-from";
/// On either: its source, as `Kind/namespace/name`.
pub const SOURCE_ANNOTATION: &str = "inforce.dev/source";

/// A new value asks for every check to be made afresh, and comes back as `status.observedRequest`.
pub const REQUEST_ANNOTATION: &str = "inforce.dev/request";

/// A service account and the job that it must be able to do.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "inforce.dev",
    version = "v1alpha1",
    kind = "Executor",
    category = "inforce",
    namespaced,
    status = "ExecutorStatus",
    doc = "Whether a service account of this namespace may do its job, kept current as RBAC changes.",
    printcolumn(
        name = "Account",
        type_ = "string",
        json_path = ".spec.serviceAccountName"
    ),
    printcolumn(
        name = "Authorized",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Authorized\")].status"
    ),
    printcolumn(name = "Allowed", type_ = "integer", json_path = ".status.allowed"),
    printcolumn(name = "Denied", type_ = "integer", json_path = ".status.denied"),
    printcolumn(name = "Unknown", type_ = "integer", json_path = ".status.unknown"),
    printcolumn(name = "Missing", type_ = "string", json_path = ".status.missing"),
    printcolumn(
        name = "Source",
        type_ = "string",
        json_path = ".metadata.annotations.inforce\\.dev/source"
    ),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    )
)]
#[serde(rename_all = "camelCase")]
pub struct ExecutorSpec {
    /// A service account of this namespace. It need not exist yet.
    #[schemars(
        length(min = 1, max = 253),
        pattern(r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$")
    )]
    pub service_account_name: Name,
    /// How it applies its manifests: with kubectl (apply, server-side or replace), flux, helm, argocd or ocm. It then
    /// needs only what that deployer does. Absent, each manifest needs get, create, update and patch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method: Option<Method>,
    /// The settings of that deployer.
    #[serde(default, skip_serializing_if = "Options::is_default")]
    pub options: Options,
    /// Rights that it needs, each by kind, by resource or by path.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 10000))]
    pub needs: Vec<Need>,
    /// Objects that it applies. Roles and bindings also get the escalation check. Of other objects only apiVersion,
    /// kind, name, namespace and the deployer's own annotations are read (of a CRD, also its group, names and scope),
    /// so leave the rest out, and never paste Secret data.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "manifests_schema")]
    pub manifests: Vec<Value>,
    /// Whether it owns what it applies, and so needs delete too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub prune: bool,
    /// Manifests that it does not own, in spite of prune.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 10000))]
    pub orphans: Vec<Orphan>,
    /// Report a namespaced manifest that has no namespace, instead of placing it in the Executor's.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub require_namespaces: bool,
    /// Why it may apply more than is listed. Each counts as a check that could not be made.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100), inner(length(max = 1000)))]
    pub unknowns: Vec<String>,
}

fn manifests_schema(_: &mut SchemaGenerator) -> Schema {
    let text = |description: &str| serde_json::json!({"type": "string", "minLength": 1, "maxLength": 320, "description": description});
    json_schema!({
        "type": "array",
        "maxItems": 10000,
        "items": {
            "type": "object",
            "x-kubernetes-preserve-unknown-fields": true,
            "required": ["apiVersion", "kind", "metadata"],
            "properties": {
                "apiVersion": text("The object's group and version."),
                "kind": text("The object's kind."),
                "metadata": {
                    "description": "The object's name and namespace.",
                    "type": "object",
                    "x-kubernetes-preserve-unknown-fields": true,
                    "required": ["name"],
                    "properties": {
                        "name": text("The object's name."),
                        "namespace": {"type": "string", "maxLength": 63, "description": "Default: the Executor's."},
                    },
                },
            },
        },
    })
}

/// Verbs on one kind, resource or path.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(
    validation = Rule::new("[has(self.kind), has(self.resource), has(self.path)].exists_one(set, set)").message("set exactly one of kind, resource and path"),
    validation = Rule::new("!has(self.group) || has(self.resource)").message("group goes with resource; a kind carries its own, as in apps/v1/Deployment"),
    validation = Rule::new("!has(self.path) || !(has(self.__namespace__) || has(self.name) || has(self.subresource))").message("a path has no namespace, name or subresource")
)]
pub struct Need {
    /// A kind that discovery knows: Deployment, v1/Pod or apps/v1/Deployment.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 400))]
    pub kind: Option<Name>,
    /// The resource's API group. Default: the core group.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253))]
    pub group: Option<Name>,
    /// A resource as RBAC spells it, such as pods. Put log or scale in subresource.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253), pattern("^[^/]+$"))]
    pub resource: Option<Name>,
    /// A subresource, such as log or scale.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253))]
    pub subresource: Option<Name>,
    /// The namespace. Absent, the right is needed in every namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63))]
    pub namespace: Option<Name>,
    /// One object. Absent, the right is needed for every object.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 320))]
    pub name: Option<Name>,
    /// A non-resource URL, such as /metrics.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1024), pattern("^/"))]
    pub path: Option<Name>,
    /// The verbs, in lower case.
    #[schemars(length(min = 1, max = 32), inner(length(min = 1, max = 63)))]
    pub verbs: Vec<Name>,
    /// What fails without it, such as health check.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63))]
    pub purpose: Option<Name>,
}

/// One object, matched exactly.
#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(default)]
pub struct Orphan {
    /// Its API group.
    pub group: Name,
    /// Its resource, such as deployments.
    pub resource: Name,
    /// Its namespace, if it has one.
    pub namespace: Name,
    /// Its name.
    pub name: Name,
}

/// The outcome of every check. Lists are capped; the counts are true.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct ExecutorStatus {
    /// The generation that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// The value of the annotation inforce.dev/request that this status answers. Every check was put to the API server after it was set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_request: Option<Name>,
    /// Checks that passed.
    pub allowed: usize,
    /// Checks that were refused.
    pub denied: usize,
    /// Checks that could not be made.
    pub unknown: usize,
    /// The first missing right, for the printer column.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub missing: Option<String>,
    /// Every missing right.
    pub denials: Vec<Check>,
    /// Every check that could not be made.
    pub unknowns: Vec<Check>,
    /// Whether a list was cut.
    pub truncated: bool,
    /// Ready: computed from current inputs. Authorized: every check passed; Unknown when one could not be made.
    pub conditions: Vec<Condition>,
}

/// A check that did not pass.
#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "camelCase")]
pub struct Check {
    /// The namespace. Absent for a cluster-wide check.
    #[serde(default, skip_serializing_if = "str::is_empty")]
    pub namespace: Name,
    /// The API group. Empty for the core group.
    pub group: Name,
    /// The resource.
    #[serde(default, skip_serializing_if = "str::is_empty")]
    pub resource: Name,
    /// The subresource.
    #[serde(default, skip_serializing_if = "str::is_empty")]
    pub subresource: Name,
    /// The kind, when it could not be mapped to a resource.
    #[serde(default, skip_serializing_if = "str::is_empty")]
    pub kind: Name,
    /// The object's name.
    #[serde(default, skip_serializing_if = "str::is_empty")]
    pub name: Name,
    /// The non-resource URL.
    #[serde(default, skip_serializing_if = "str::is_empty")]
    pub path: Name,
    /// The verb; escalate or bind for the escalation check.
    pub verb: Name,
    /// Why.
    pub reason: String,
    /// What fails without it, such as apply, prune or health check.
    #[serde(default, skip_serializing_if = "str::is_empty")]
    pub purpose: Name,
    /// With no name: the objects for which the right is needed, unless it is for all.
    #[serde(skip)]
    pub names: Vec<Name>,
}

impl ExecutorStatus {
    pub fn authorized(&self) -> Truth {
        find(&self.conditions, AUTHORIZED).map_or_else(
            || Truth::Unknown(Gap::new("it has not been checked")),
            truth_of,
        )
    }

    /// Cuts the lists to what a status may hold.
    pub fn cap(&mut self) {
        self.truncated = cap(&mut self.denials) | cap(&mut self.unknowns);
    }
}

impl Status for ExecutorStatus {
    fn stamps(&mut self) -> (&mut Option<i64>, &mut Vec<Condition>) {
        (&mut self.observed_generation, &mut self.conditions)
    }

    /// The last is smaller than any other status, so it fits wherever one did. It is never a yes,
    /// which would leave no room to withdraw it.
    fn abridgements(&self) -> Vec<Self> {
        let without_lists = Self {
            denials: Vec::new(),
            unknowns: Vec::new(),
            truncated: true,
            ..self.clone()
        };
        let authorized = find(&self.conditions, AUTHORIZED).map(|authorized| {
            let mut bare = authorized.clone();
            bare.message.clear();
            if truth_of(authorized) == Truth::Yes {
                (bare.status, bare.reason) = ("Unknown".into(), "TooLarge".into());
            }
            bare
        });
        let bare = Self {
            missing: None,
            conditions: Vec::from_iter(authorized),
            ..without_lists.clone()
        };
        vec![without_lists, bare]
    }
}
