//! The findings about one manifest, as they are gathered.

use std::collections::BTreeSet;

use super::{Finding, Node, ObjectRef, Rule, Severity};

#[derive(Default)]
pub struct Findings {
    object: ObjectRef,
    found: Vec<Finding>,
}

impl Findings {
    pub fn about(object: ObjectRef) -> Self {
        Self {
            object,
            found: Vec::new(),
        }
    }

    /// Fails with the first error that the check finds.
    pub fn ensure_no_error(check: impl FnOnce(&mut Self)) -> anyhow::Result<()> {
        let mut findings = Self::default();
        check(&mut findings);
        let mut found = findings.found.into_iter();
        match found.find(|finding| finding.severity == Severity::Error) {
            Some(error) => anyhow::bail!("{}: {}", error.path, error.message),
            None => Ok(()),
        }
    }

    pub fn flag(&mut self, rule: Rule, at: &Node<'_>, message: impl AsRef<str>) {
        self.flag_as(rule.severity(), rule, at, message);
    }

    pub fn flag_as(
        &mut self,
        severity: Severity,
        rule: Rule,
        at: &Node<'_>,
        message: impl AsRef<str>,
    ) {
        self.found.push(Finding {
            severity,
            ..Finding::new(rule, self.object.clone(), message).at(at.path())
        });
    }

    /// Flags a node that has other than one of these fields, or more than one if `required` is
    /// false.
    pub fn one_of(&mut self, rule: Rule, at: &Node<'_>, fields: &[&str], required: bool) {
        let present: Vec<_> = fields
            .iter()
            .copied()
            .filter(|field| at.has(field))
            .collect();
        match present.len() {
            0 if required => self.flag(rule, at, format!("needs one of {}", fields.join(", "))),
            0 | 1 => {}
            _ => self.flag(
                rule,
                at,
                format!("has {}, but takes only one", present.join(" and ")),
            ),
        }
    }

    pub fn require(&mut self, rule: Rule, at: &Node<'_>, fields: &[&str]) {
        for field in fields.iter().filter(|field| !at.has(field)) {
            self.flag(rule, at, format!("{field} is required"));
        }
    }

    pub fn len(&self) -> usize {
        self.found.len()
    }

    /// Runs checks of what is accepted although it cannot work, so that none of it is an error.
    pub fn as_warnings(&mut self, check: impl FnOnce(&mut Self)) {
        let before = self.len();
        check(self);
        for finding in &mut self.found[before..] {
            finding.severity = finding.severity.max(Severity::Warning);
        }
    }

    pub fn retain(&mut self, keeps: impl FnMut(&Finding) -> bool) {
        self.found.retain(keeps);
    }

    /// Each finding once, in the order in which they were found.
    pub fn finish(mut self) -> Vec<Finding> {
        let mut seen = BTreeSet::new();
        self.found.retain(|finding| seen.insert(finding.clone()));
        self.found
    }
}
