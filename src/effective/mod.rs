//! A namespace's effective policy, section by section. This is where a new kind of policy is
//! registered.

mod facts;
mod findings;
mod published;
mod published_mesh;
pub mod rbac;

use std::sync::LazyLock;

pub use facts::Facts;
pub use findings::FINDERS;
pub use published::{EFFECTIVE_POLICIES, PublishedPolicy};

use crate::{
    base::Gaps,
    policy::{admission, executor, grants, mesh, network, workloads},
    snapshot::{Authority, Input, Inputs, Place, Snapshot},
};

/// The gaps that we have no right to fill, of the kinds that the rights written for 0.1.0 do not
/// cover. So that those rights still do, a status or a command names these and goes on. The sections
/// that rest on one are unknown, and so are the guardrails that read them.
pub fn withheld(snapshot: &Snapshot) -> Gaps {
    let others = executor::derived::SOURCES
        .into_iter()
        .chain([grants::SERVICE_ACCOUNTS.kind()]);
    &(&admission::withheld(snapshot) | &withheld_of_traffic(snapshot)) | &snapshot.refusals(others)
}

/// The part of that which is about workloads and the network.
pub fn withheld_of_traffic(snapshot: &Snapshot) -> Gaps {
    // 0.1.0 read Services only beside Istio.
    let services = (!mesh::members::is_installed(snapshot)).then(|| workloads::SERVICES.kind());
    let kinds = network::kinds().chain(workloads::kinds()).chain(services);
    snapshot.refusals(kinds)
}

/// A field of `effective` in guardrails, and of an EffectivePolicy's status.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Section {
    Ingress,
    Egress,
    /// A status has them under their directions.
    NetworkPolicies,
    Mtls,
    Mesh,
    Authorization,
    Attached,
    Admission,
    Webhooks,
    Executors,
    Findings,
}

impl Section {
    pub const ALL: [Self; 11] = [
        Self::Ingress,
        Self::Egress,
        Self::NetworkPolicies,
        Self::Mtls,
        Self::Mesh,
        Self::Authorization,
        Self::Attached,
        Self::Admission,
        Self::Webhooks,
        Self::Executors,
        Self::Findings,
    ];

    pub fn field(self) -> &'static str {
        match self {
            Self::Ingress => "ingress",
            Self::Egress => "egress",
            Self::NetworkPolicies => "networkPolicies",
            Self::Mtls => "mtls",
            Self::Mesh => "mesh",
            Self::Authorization => "authorization",
            Self::Attached => "attached",
            Self::Admission => "admission",
            Self::Webhooks => "webhooks",
            Self::Executors => "executors",
            Self::Findings => "findings",
        }
    }

    fn declare_inputs(self, authority: Authority) -> Inputs {
        match self {
            Self::Ingress | Self::Egress => network::inputs(),
            Self::NetworkPolicies => {
                [Input::new(Place::Own, [network::NETWORK_POLICIES.kind()])].into()
            }
            Self::Mtls => mesh::mtls_inputs(),
            Self::Mesh => mesh::coverage::inputs(),
            Self::Authorization | Self::Attached => mesh::attached::attached_inputs(),
            Self::Admission => admission::inputs(),
            Self::Webhooks => admission::webhooks::inputs(),
            Self::Executors => executor::inputs(authority),
            Self::Findings => {
                Inputs::union(FINDERS.iter().map(|finder| (finder.inputs)(authority)))
            }
        }
    }

    /// They are asked for on every event, so they are built once.
    pub fn inputs(self, authority: Authority) -> &'static Inputs {
        static INPUTS: LazyLock<[[Inputs; Section::ALL.len()]; Authority::ALL.len()]> =
            LazyLock::new(|| {
                Authority::ALL
                    .map(|authority| Section::ALL.map(|section| section.declare_inputs(authority)))
            });
        &INPUTS[authority as usize][self as usize]
    }
}
