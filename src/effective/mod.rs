//! A namespace's effective policy, section by section. This is where a new kind of policy is
//! registered.

mod facts;
mod findings;
mod published;

use std::sync::LazyLock;

pub use facts::Facts;
pub use findings::FINDERS;
pub use published::{EFFECTIVE_POLICIES, PublishedPolicy};

use crate::{
    policy::{admission, executor, mesh},
    snapshot::{Authority, Inputs},
};

/// A field of an EffectivePolicy's status, and of `effective` in guardrails.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Section {
    Mtls,
    Attached,
    Admission,
    Webhooks,
    Executors,
    Findings,
}

impl Section {
    pub const ALL: [Self; 6] = [
        Self::Mtls,
        Self::Attached,
        Self::Admission,
        Self::Webhooks,
        Self::Executors,
        Self::Findings,
    ];

    pub fn field(self) -> &'static str {
        match self {
            Self::Mtls => "mtls",
            Self::Attached => "attached",
            Self::Admission => "admission",
            Self::Webhooks => "webhooks",
            Self::Executors => "executors",
            Self::Findings => "findings",
        }
    }

    fn declare_inputs(self, authority: Authority) -> Inputs {
        match self {
            Self::Mtls => mesh::mtls_inputs(),
            Self::Attached => mesh::attached_inputs(),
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
