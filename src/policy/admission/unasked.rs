//! What selects a request but runs code that we do not: webhooks, Kyverno and mutating policies.

use k8s_openapi::jiff::Timestamp;

use super::{
    Request, kyverno,
    request::Selected,
    vap,
    webhooks::{self, Registered},
};
use crate::{
    base::Key, finding::ObjectRef, model::vap::GROUP, rbac::SharedOracle, snapshot::Snapshot,
};

pub struct Unasked {
    pub object: ObjectRef,
    /// As a message names it.
    pub title: String,
    pub mutates: bool,
}

impl Unasked {
    pub(super) fn policy(object: ObjectRef, mutates: bool) -> Self {
        Self {
            title: format!("{} {}", object.kind, object.key),
            object,
            mutates,
        }
    }
}

pub fn selecting(
    snapshot: &Snapshot,
    request: &Request<'_>,
    oracle: &SharedOracle,
    now: Timestamp,
) -> Vec<Unasked> {
    let mut found = vap::mutating(snapshot, request, oracle);
    found.extend(kyverno::selecting(snapshot, request, now));
    for registered in called(snapshot, request, oracle) {
        // What these two do follows from the policies that they serve.
        if registered.is_ours() || kyverno::stands_for_policies(snapshot, &registered) {
            continue;
        }
        let Registered {
            kind,
            configuration,
            webhook,
        } = registered;
        found.push(Unasked {
            object: kind.object(&Key::cluster(configuration.clone())),
            title: format!(
                "the webhook {} of {} {configuration}",
                webhook.name,
                kind.name()
            ),
            mutates: kind == webhooks::MUTATING.kind(),
        });
    }
    found
}

/// The webhooks that the server may call.
pub fn called<'a>(
    snapshot: &'a Snapshot,
    request: &Request<'_>,
    oracle: &SharedOracle,
) -> Vec<Registered<'a>> {
    // So that a bad one can always be mended.
    if request.resource.group == GROUP {
        return Vec::new();
    }
    let is_called = |Registered { webhook, .. }: &Registered<'_>| {
        request.selected_by(&webhook.criteria, false) != Selected::No
            && vap::may_hold(&webhook.match_conditions, request, oracle)
    };
    webhooks::registered(snapshot).filter(is_called).collect()
}
