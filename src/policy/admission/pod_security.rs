//! Pod Security Admission, which a namespace's labels switch on.

use super::{Applicability, Coverage};
use crate::{crd::effective_policy::Action, model::core::Namespace};

const MODES: [(&str, Action); 3] = [
    ("enforce", Action::Deny),
    ("warn", Action::Warn),
    ("audit", Action::Audit),
];

pub fn applicabilities(namespace: &Namespace) -> impl Iterator<Item = Applicability> {
    MODES.into_iter().filter_map(|(mode, action)| {
        let level = namespace
            .labels
            .get(&format!("pod-security.kubernetes.io/{mode}"))?;
        let coverage = Coverage::only_if(
            level != "privileged",
            "the privileged level allows everything",
        );
        Some(Applicability {
            kind: "PodSecurity",
            name: level.into(),
            parts: vec![(action, coverage)],
        })
    })
}
