//! An Executor as the snapshot keeps it. Its spec and its status are apart, since they change for
//! different reasons.

use anyhow::Result;
use serde_json::Value;

use super::{
    Requirements,
    applied::HandsOut,
    derived::{Derived, SYNC_FAILED},
    unchecked,
};
use crate::{
    base::{
        Gap, Key, Name, Read, field,
        json::{digest, items},
        text::clip,
    },
    catalog::{Catalog, Redefined},
    crd::{
        effective_policy::ExecutorSummary,
        executor::{
            AUTHORIZED, DERIVED_LABEL, ExecutorStatus, MIRROR_LABEL, OUTDATED, REQUEST_ANNOTATION,
            SOURCE_ANNOTATION,
        },
        status::Published,
    },
    rbac::{Oracle, RbacWrite},
    snapshot::{NamesResources, Snapshot},
};

const MAX_REQUEST_BYTES: usize = 253;

#[derive(Debug, PartialEq)]
pub struct Executor {
    pub service_account_name: Name,
    /// A spec that is wrong is still an Executor, whose status says why.
    pub requirements: Result<Requirements, Gap>,
    /// What it was derived from, if it was.
    pub source: Option<Name>,
}

impl Executor {
    /// As the operator would store it.
    pub fn of(derived: &Derived) -> Self {
        let account = &derived.account.key;
        let requirements = Requirements::new(&account.namespace, derived.spec());
        Self {
            service_account_name: account.name.clone(),
            requirements: requirements.map_err(|error| Gap::new(format_args!("{error:#}"))),
            source: Some(derived.source.to_string().into()),
        }
    }

    /// The status, with its lists whole.
    pub fn check(&self, snapshot: &Snapshot, oracle: &dyn Oracle) -> ExecutorStatus {
        match &self.requirements {
            Ok(requirements) => requirements.check(snapshot, oracle),
            Err(cause) => unchecked("InvalidSpec", &cause.to_string()),
        }
    }

    /// The roles and bindings of which it has the manifests.
    pub(super) fn rbac_writes(&self) -> impl Iterator<Item = &RbacWrite> {
        let objects = self.requirements.iter().flat_map(|own| &own.objects);
        objects.filter_map(|object| match object.hands_out.as_deref()? {
            HandsOut::AsWritten(write) => Some(write),
            HandsOut::AsStored => None,
        })
    }

    /// How many checks it takes, if none is repeated.
    pub fn count_checks(&self) -> usize {
        let requirements = self.requirements.as_ref();
        requirements.map_or(0, |requirements| requirements.checks)
    }

    /// Whether it writes roles or bindings, so that the escalation check reads roles for it.
    pub fn hands_out_rights(&self) -> bool {
        self.requirements
            .as_ref()
            .is_ok_and(Requirements::hands_out_rights)
    }
}

impl NamesResources for Executor {
    fn is_redefined(&self, redefined: &Redefined, catalog: &Catalog) -> bool {
        let requirements = self.requirements.as_ref();
        requirements.is_ok_and(|own| own.is_redefined(redefined, catalog))
    }
}

impl Read for Executor {
    fn read(key: &Key, object: &Value) -> Result<Self> {
        let requirements =
            field(object, "spec").and_then(|spec| Requirements::new(&key.namespace, spec));
        let source = object["metadata"]["annotations"][SOURCE_ANNOTATION].as_str();
        Ok(Self {
            source: source.map(Name::new),
            service_account_name: service_account_name(object),
            requirements: requirements.map_err(|error| Gap::new(format_args!("{error:#}"))),
        })
    }
}

#[derive(Debug, PartialEq)]
pub struct PublishedExecutor {
    pub published: Published,
    /// The published counts, if they describe the current spec.
    pub summary: Option<ExecutorSummary>,
    /// `None` for one that somebody wrote.
    pub origin: Option<Origin>,
    /// Why its status says that it could not follow its source, if it does.
    pub outdated: Option<Gap>,
    /// The annotation that asks for fresh checks, and the value that the status answers.
    pub request: Option<Name>,
    pub observed_request: Option<Name>,
}

/// What a derived Executor was made from.
#[derive(Debug, PartialEq)]
pub struct Origin {
    /// `Kind/namespace/name`.
    pub source: String,
    /// Of a ManifestWork's mirror: the managed cluster's name on the hub.
    pub hub_cluster: Option<Name>,
    pub spec_digest: u64,
    pub has_failed_sync: bool,
}

impl Origin {
    fn of(executor: &Value) -> Option<Self> {
        let metadata = &executor["metadata"];
        let hub_cluster = metadata["labels"][MIRROR_LABEL].as_str().map(Name::new);
        let is_derived = hub_cluster.is_some() || metadata["labels"][DERIVED_LABEL].is_string();
        let source = metadata["annotations"][SOURCE_ANNOTATION].as_str();
        is_derived.then(|| Self {
            source: source.unwrap_or_default().into(),
            hub_cluster,
            spec_digest: digest(&executor["spec"]),
            has_failed_sync: items(&executor["spec"]["unknowns"]).contains(&SYNC_FAILED.into()),
        })
    }
}

impl PublishedExecutor {
    pub fn has_status(&self) -> bool {
        self.published.has(AUTHORIZED)
    }

    /// Whether it shows `Authorized=True`, for whichever spec.
    pub fn says_yes(&self) -> bool {
        self.published.is_true(AUTHORIZED)
    }

    /// The published verdict on the current spec, if there is one.
    pub fn authorized(&self) -> Option<bool> {
        self.summary.as_ref()?.authorized
    }
}

impl Read for PublishedExecutor {
    fn read(key: &Key, object: &Value) -> Result<Self> {
        let published = Published::read(key, object)?;
        let status: ExecutorStatus = field(object, "status").unwrap_or_default();
        let is_current = status.observed_generation == Some(published.generation);
        let request = object["metadata"]["annotations"][REQUEST_ANNOTATION].as_str();
        let outdated = status.conditions.iter().find(|own| own.reason == OUTDATED);
        Ok(Self {
            published,
            outdated: outdated.map(|own| Gap::new(&own.message)),
            request: request.map(|request| clip(request, MAX_REQUEST_BYTES).into()),
            observed_request: status.observed_request.clone(),
            summary: is_current.then(|| summary(key, &service_account_name(object), &status)),
            origin: Origin::of(object),
        })
    }
}

fn service_account_name(object: &Value) -> Name {
    field(object, "spec.serviceAccountName").unwrap_or_default()
}

pub(super) fn summary(
    key: &Key,
    service_account_name: &Name,
    status: &ExecutorStatus,
) -> ExecutorSummary {
    ExecutorSummary {
        name: key.name.clone(),
        service_account_name: service_account_name.clone(),
        authorized: status.authorized().known(),
        allowed: status.allowed,
        denied: status.denied,
        unknown: status.unknown,
    }
}
