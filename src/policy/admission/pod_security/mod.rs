//! Pod Security admission, which a namespace's labels switch on. The server's own defaults and
//! exemptions are in a file that no API shows.
//!
//! <https://kubernetes.io/docs/concepts/security/pod-security-admission/>

mod checks;
mod pod;
#[cfg(test)]
mod tests;

use std::fmt;

use serde_json::Value;

pub use checks::{Violation, checks_in};

use super::{Applicability, Coverage, Failure, Request, Verdict};
use crate::{
    base::{Gap, Labels, text::join},
    crd::effective_policy::Action,
    model::{Settings, core::Namespace},
};

pub const KIND: &str = "PodSecurity";
const PREFIX: &str = "pod-security.kubernetes.io";
pub const MODES: [(&str, Action); 3] = [
    ("enforce", Action::Deny),
    ("warn", Action::Warn),
    ("audit", Action::Audit),
];

/// With no server to ask, `latest` may be any minor version from the one that we are tested against
/// to the last whose checks we know.
const LATEST: [u32; 2] = [34, 37];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Privileged,
    Baseline,
    Restricted,
}

/// What one mode of a namespace asks of pods.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Standard {
    pub level: Level,
    /// The N of `v1.N`. `None` for `latest`.
    pub minor: Option<u32>,
}

impl Level {
    const ALL: [Self; 3] = [Self::Privileged, Self::Baseline, Self::Restricted];

    fn parse(text: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|level| level.name() == text)
    }

    pub fn name(self) -> &'static str {
        ["privileged", "baseline", "restricted"][self as usize]
    }
}

fn parse_minor(version: &str) -> Option<u32> {
    let digits = version.strip_prefix("v1.")?;
    digits
        .parse()
        .ok()
        .filter(|minor: &u32| minor.to_string() == digits)
}

impl Standard {
    pub fn of(labels: &Labels, mode: &str) -> Self {
        let if_misspelt = if mode == "enforce" {
            Level::Restricted
        } else {
            Level::Privileged
        };
        let level = labels.get(&format!("{PREFIX}/{mode}"));
        Self {
            level: level.map_or(Level::Privileged, |text| {
                Level::parse(text).unwrap_or(if_misspelt)
            }),
            minor: labels
                .get(&format!("{PREFIX}/{mode}-version"))
                .and_then(|text| parse_minor(text)),
        }
    }

    pub fn version(self) -> String {
        self.minor
            .map_or("latest".into(), |minor| format!("v1.{minor}"))
    }

    /// The checks that a pod fails, on a server of this minor version if that is known.
    pub fn violations(self, pod: &Value, server: Option<u32>) -> Result<Vec<Violation>, Gap> {
        let [old, new] = match (self.minor, server) {
            (Some(pinned), Some(server)) => [pinned.min(server); 2],
            (Some(only), None) | (None, Some(only)) => [only; 2],
            (None, None) => LATEST,
        };
        let [on_old, on_new] = [old, new].map(|minor| checks::run(pod, self.level, minor));
        if on_old.is_empty() == on_new.is_empty() {
            return Ok(on_old);
        }
        Err(Gap::new(format_args!(
            "PodSecurity {self}: Kubernetes 1.{old} fails {}, and 1.{new} does not; pin the version in the namespace's labels",
            join(on_old.iter().chain(&on_new).map(|own| own.check), ", ")
        )))
    }
}

impl fmt::Display for Standard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}:{}\"", self.level.name(), self.version())
    }
}

/// Whether a pod there may be privileged, or mount a path of its node.
pub fn admits_privileged_pods(namespace: &Namespace, settings: &Settings) -> bool {
    if namespace.labels.contains_key(&format!("{PREFIX}/enforce")) {
        Standard::of(&namespace.labels, "enforce").level == Level::Privileged
    } else {
        !settings.is_baseline_by_default
    }
}

pub(super) fn applicabilities(namespace: &Namespace) -> impl Iterator<Item = Applicability> {
    MODES.into_iter().filter_map(|(mode, action)| {
        namespace.labels.get(&format!("{PREFIX}/{mode}"))?;
        let Standard { level, .. } = Standard::of(&namespace.labels, mode);
        let coverage = Coverage::only_if(
            level != Level::Privileged,
            "the privileged level allows everything",
        );
        Some(Applicability {
            kind: KIND,
            name: level.name().into(),
            parts: vec![(action, coverage)],
        })
    })
}

pub fn judge(request: &Request<'_>, server: Option<u32>, verdict: &mut Verdict) {
    if request.resource.is_namespaces() {
        return verdict.failures.extend(misspelt_labels(request));
    }
    let changes_containers = request
        .old_object
        .is_none_or(|old| pod::images(old).ne(pod::images(request.object)));
    let Some(namespace) = request
        .namespace
        .filter(|_| request.is_for_pods() && changes_containers)
    else {
        return;
    };
    let [enforced, warned] = ["enforce", "warn"].map(|mode| Standard::of(&namespace.labels, mode));
    match enforced.violations(request.object, server) {
        Err(gap) => verdict.undecided.push(gap),
        Ok(found) if !found.is_empty() => {
            let message = format!("violates PodSecurity {enforced}: {}", join(&found, ", "));
            verdict.failures.push(Failure {
                checks: found.iter().map(|own| own.check).collect(),
                ..Failure::denial(KIND, enforced.level.name(), message)
            });
        }
        Ok(_) => {
            let found = warned
                .violations(request.object, server)
                .unwrap_or_default();
            let warning = || format!("would violate PodSecurity {warned}: {}", join(&found, ", "));
            verdict.warnings.extend((!found.is_empty()).then(warning));
        }
    }
}

/// One that is stored already may stay.
fn misspelt_labels(request: &Request<'_>) -> Vec<Failure> {
    let mut failures = Vec::new();
    let mut check = |key: String, is_valid: fn(&str) -> bool, choices: &str| {
        let [old, new] = [request.old_object.unwrap_or_default(), request.object]
            .map(|own| &own["metadata"]["labels"][&key]);
        if old != new && new.as_str().is_some_and(|text| !is_valid(text)) {
            failures.push(Failure::denial(
                KIND,
                "",
                format!("the label {key} is {new}, but must be {choices}"),
            ));
        }
    };
    for (mode, _) in MODES {
        check(
            format!("{PREFIX}/{mode}"),
            |text| Level::parse(text).is_some(),
            "privileged, baseline or restricted",
        );
        check(
            format!("{PREFIX}/{mode}-version"),
            |text| text == "latest" || parse_minor(text).is_some(),
            "latest, or such as v1.34",
        );
    }
    failures
}
