//! Whether an apply would go through, and the least RBAC that would make it.

mod executor;
mod fix;
mod outcome;

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::Value;

pub use executor::executor_for;
pub use outcome::Outcome;

use crate::{
    base::{Gap, Gaps, Truth, split_api_version},
    catalog::Resource,
    manifest::Manifest,
    policy::admission::{
        defaults,
        vap::{self, ParamScope, Params, Request, Validator},
    },
    rbac::{self, Identity, RbacWrite, SharedOracle, escalation::Checker},
    snapshot::{Authority, Input, Inputs, Kind, NAMESPACES, Place, RBAC, Scope, Snapshot},
    storage::merge::applied_over,
};

pub const NOT_EVALUATED: [&str; 4] = [
    "admission webhooks",
    "Kyverno rules",
    "schema validation and most server defaulting",
    "Pod Security and quotas",
];

/// How the objects are written, which decides the verbs.
#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    Apply,
    ServerSide,
    Replace,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Preflight<'a> {
    pub allowed: Truth,
    user: &'a str,
    pub objects: Vec<Outcome>,
    not_evaluated: [&'static str; 4],
}

impl<'a> Preflight<'a> {
    pub fn new(who: &'a Identity, objects: Vec<Outcome>, gaps: &Gaps) -> Self {
        let allowed = Truth::all(objects.iter().map(|object| object.allowed.clone())).unless(gaps);
        Self {
            allowed,
            user: who.name(),
            objects,
            not_evaluated: NOT_EVALUATED,
        }
    }
}

/// Every kind that a preflight may read.
pub fn kinds() -> Vec<Kind> {
    inputs(Authority::LocalRbac, false).kinds()
}

/// What a write in a namespace is judged by.
fn inputs(authority: Authority, hands_out_rights: bool) -> Inputs {
    let own = [
        Input::new(Place::Own, [NAMESPACES.kind()]),
        Input::access(authority, Place::Own),
    ];
    let inputs = vap::inputs().and(own);
    // The escalation check reads roles itself.
    if hands_out_rights {
        inputs.and([Input::new(Place::Own, RBAC)])
    } else {
        inputs
    }
}

/// What is read to judge these manifests.
pub fn selections(
    snapshot: &Snapshot,
    manifests: &[Manifest],
    authority: Authority,
) -> Vec<(Kind, Scope)> {
    let inputs = inputs(
        authority,
        manifests
            .iter()
            .any(|manifest| manifest.group() == rbac::GROUP),
    );
    let namespaces: BTreeSet<&str> = manifests
        .iter()
        .map(|manifest| manifest.key.namespace.as_str())
        .collect();
    let mut selections: Vec<_> = namespaces
        .iter()
        .flat_map(|name| inputs.selections(snapshot, name))
        .collect();
    let written = manifests
        .iter()
        .filter(|manifest| manifest.kind() == NAMESPACES.kind().name());
    selections.extend(written.map(|namespace| (NAMESPACES.kind(), Scope::of(&namespace.key.name))));
    selections
}

/// One object as it would be written.
struct Write<'a> {
    manifest: &'a Manifest,
    target: Result<Target<'a>, Gap>,
    object: Value,
    rbac_write: Option<RbacWrite>,
}

struct Target<'a> {
    resource: &'a Resource,
    live: Option<Value>,
}

pub struct Apply<'a> {
    who: &'a Identity,
    method: Method,
    writes: Vec<Write<'a>>,
    snapshot: &'a Snapshot,
    /// The snapshot with the manifests in it, for the namespaces and kinds that arrive together.
    arriving: &'a Snapshot,
    validator: Validator<'a>,
}

impl<'a> Apply<'a> {
    pub fn new(
        who: &'a Identity,
        method: Method,
        snapshot: &'a Snapshot,
        arriving: &'a Snapshot,
    ) -> Self {
        Self {
            who,
            method,
            writes: Vec::new(),
            snapshot,
            arriving,
            validator: Validator::new(snapshot),
        }
    }

    /// Adds a manifest, with its live version.
    pub fn add(&mut self, manifest: &'a Manifest, live: Result<Option<Value>, Gap>) {
        let resource = self
            .arriving
            .catalog
            .of_manifest(manifest.api_version(), manifest.kind())
            .map_err(Gap::new);
        let mut target = resource.and_then(|resource| {
            Ok(Target {
                resource,
                live: live?,
            })
        });
        let written = match &target {
            Ok(Target {
                live: Some(live), ..
            }) if self.method != Method::Replace => applied_over(live, &manifest.value),
            _ => manifest.value.clone(),
        };
        let object = defaults::as_stored(&manifest.key, written);
        let rbac_write = RbacWrite::of(&object, &manifest.key.namespace).unwrap_or_else(|error| {
            target = Err(Gap::new(format_args!("{}: {error:#}", manifest.place())));
            None
        });
        self.writes.push(Write {
            manifest,
            target,
            object,
            rbac_write,
        });
    }

    fn request<'r>(&'r self, write: &'r Write<'_>) -> Result<Request<'r>, Gap> {
        let Target { resource, live } = write.target.as_ref().map_err(Gap::clone)?;
        Ok(Request {
            who: self.who,
            resource,
            version: split_api_version(write.manifest.api_version()).1,
            key: &write.manifest.key,
            object: &write.object,
            old_object: live.as_ref(),
            namespace: self.arriving.namespace(&write.manifest.key.namespace),
        })
    }

    /// The params that [`check`](Self::check) will look for.
    pub fn wanted_params(&self) -> BTreeSet<ParamScope> {
        let requests = self
            .writes
            .iter()
            .filter_map(|write| self.request(write).ok());
        requests
            .flat_map(|request| self.validator.params_for(&request))
            .collect()
    }

    pub fn check(&self, params: &Params, oracle: &SharedOracle) -> Vec<Outcome> {
        let rbac_writes = self
            .writes
            .iter()
            .filter_map(|write| write.rbac_write.as_ref());
        let mut checker = Checker::new(self.who, &self.snapshot.rbac, rbac_writes);
        checker.creates_by_name = self.method == Method::ServerSide;
        let mut outcomes = Vec::new();
        for write in &self.writes {
            let request = match self.request(write) {
                Ok(request) => request,
                Err(gap) => {
                    outcomes.push(Outcome::unknown(write.manifest, gap));
                    continue;
                }
            };
            let admission = self.validator.validate(&request, params, oracle);
            let mut outcome = Outcome::new(write.manifest, request.operation(), admission);
            outcome.check_access(&request, self.method, &**oracle);
            if let Some(rbac_write) = &write.rbac_write {
                outcome.check_escalation(&checker, &**oracle, &self.snapshot.rbac, rbac_write);
            }
            if self.lacks_namespace(&request) {
                outcome.errors.push(format!(
                    "namespace {} does not exist",
                    request.key.namespace
                ));
            }
            outcomes.push(outcome.conclude());
        }
        outcomes
    }

    /// Files need not name their namespaces, but a cluster has to have them.
    fn lacks_namespace(&self, request: &Request<'_>) -> bool {
        let was_read = self
            .snapshot
            .unlisted_in(NAMESPACES.kind(), &Scope::of(&request.key.namespace))
            .is_none();
        self.snapshot.catalog.is_live()
            && was_read
            && request.namespace.is_some_and(|namespace| namespace.implied)
    }

    /// The namespaces whose labels a policy may have matched, though files do not give them.
    pub fn guessed_namespaces(&self) -> BTreeSet<&str> {
        if self.snapshot.catalog.is_live() || self.snapshot.count(vap::BINDINGS.kind()) == 0 {
            return BTreeSet::new();
        }
        let namespaces = self
            .writes
            .iter()
            .filter_map(|write| self.arriving.namespace(&write.manifest.key.namespace));
        namespaces
            .filter(|namespace| namespace.implied)
            .map(|namespace| namespace.name.as_str())
            .collect()
    }
}
