//! The findings that somebody has accepted: an earlier report, or a list in its form.

use anyhow::{Context, Result};
use foldhash::HashMap;
use serde::Deserialize;
use serde_json::Value;

use super::{Audit, Entry};
use crate::finding::{Rule, Severity};

#[derive(Deserialize)]
struct Written {
    findings: Vec<Accepted>,
    /// What the earlier report had from a baseline of its own.
    #[serde(default)]
    accepted: Vec<Accepted>,
}

#[derive(Deserialize)]
struct Accepted {
    rule: String,
    object: String,
    /// Without one, whatever the rule finds in the object is accepted.
    message: Option<String>,
    severity: Option<Severity>,
}

/// By rule, object and message.
pub struct Baseline(HashMap<(Rule, String, Option<String>), Acceptance>);

struct Acceptance {
    worst: Severity,
    has_matched: bool,
}

impl Baseline {
    pub fn read(document: Value) -> Result<Self> {
        let written: Written = serde_path_to_error::deserialize(document)?;
        let mut all = HashMap::default();
        for Accepted {
            rule,
            object,
            message,
            severity,
        } in written.findings.into_iter().chain(written.accepted)
        {
            let rule: Rule = rule
                .parse()
                .map_err(anyhow::Error::msg)
                .with_context(|| format!("rule {rule}"))?;
            let worst = severity.unwrap_or(Severity::Error);
            let known = all.entry((rule, object, message)).or_insert(Acceptance {
                worst,
                has_matched: false,
            });
            known.worst = known.worst.min(worst);
        }
        Ok(Self(all))
    }

    fn accepts(&mut self, Entry { finding, .. }: &Entry) -> bool {
        let mut is_accepted = false;
        for message in [Some(finding.message.clone()), None] {
            let known = self
                .0
                .get_mut(&(finding.rule, finding.object.to_string(), message));
            if let Some(known) = known.filter(|own| own.worst <= finding.severity) {
                (known.has_matched, is_accepted) = (true, true);
            }
        }
        is_accepted
    }

    /// Returns how many of its entries match nothing any more.
    pub fn apply_to(mut self, audit: &mut Audit) -> usize {
        let findings = std::mem::take(&mut audit.findings).into_iter();
        (audit.accepted, audit.findings) = findings.partition(|own| self.accepts(own));
        self.0.values().filter(|own| !own.has_matched).count()
    }
}
