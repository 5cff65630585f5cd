//! What a namespace's effective policy says, as statements that can be compared one by one.

use std::{collections::BTreeMap, fmt};

use super::{Category, Renames};
use crate::{
    base::{Key, Name, show_labels, text::join},
    effective::Facts,
    finding::{ObjectRef, Path, Rule},
    guardrail,
    yaml::Step,
};

/// What is said of each subject, for people.
pub type Statements = BTreeMap<Subject, String>;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    Attached(ObjectRef),
    Admission(ObjectRef),
    Assertion {
        guardrail: ObjectRef,
        name: Name,
    },
    /// The `nth` of its rule at that field, whatever the indexes, since those change when a list is
    /// reordered.
    Finding {
        rule: Rule,
        object: ObjectRef,
        field: Path,
        nth: usize,
    },
}

impl Subject {
    pub fn category(&self) -> Category {
        match self {
            Self::Attached(_) => Category::Attached,
            Self::Admission(_) => Category::Admission,
            Self::Assertion { .. } => Category::Guardrail,
            Self::Finding { .. } => Category::Finding,
        }
    }

    pub fn policy(&self) -> Option<&ObjectRef> {
        match self {
            Self::Attached(policy) | Self::Admission(policy) => Some(policy),
            Self::Assertion { .. } | Self::Finding { .. } => None,
        }
    }

    pub fn differs(&self, before: Option<&String>, after: Option<&String>) -> bool {
        match self {
            // A finding's wording may name other objects, so only its presence counts.
            Self::Finding { .. } => before.is_some() != after.is_some(),
            Self::Attached(_) | Self::Admission(_) | Self::Assertion { .. } => before != after,
        }
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Attached(policy) | Self::Admission(policy) => policy.fmt(f),
            Self::Assertion { guardrail, name } => write!(f, "{guardrail} {name}"),
            Self::Finding { rule, object, .. } => write!(f, "{} {object}", rule.id()),
        }
    }
}

pub fn attached(facts: &Facts<'_>, renames: &Renames) -> Statements {
    let mut statements = Statements::new();
    for (policy, entry) in facts.attached() {
        let scope = if entry.targets.is_empty() {
            show_labels(&entry.selector)
        } else {
            entry.targets.join(",")
        };
        let parts = [
            entry.action.as_deref().unwrap_or("attached"),
            &scope,
            if entry.dry_run { "(dry run)" } else { "" },
        ];
        let text = join(parts.into_iter().filter(|part| !part.is_empty()), " ");
        statements.insert(Subject::Attached(renames.of_object(policy.clone())), text);
    }
    statements
}

pub fn admission(facts: &Facts<'_>, renames: &Renames) -> Statements {
    let mut actions: BTreeMap<ObjectRef, Vec<String>> = BTreeMap::new();
    for entry in facts.admission() {
        let policy = renames.of_object(ObjectRef::new(&entry.kind, &Key::cluster(&entry.name)));
        actions
            .entry(policy)
            .or_default()
            .push(format!("{} ({})", entry.action, entry.coverage));
    }
    actions
        .into_iter()
        .map(|(policy, actions)| (Subject::Admission(policy), actions.join(", ")))
        .collect()
}

pub fn guardrails(facts: &Facts<'_>, renames: &Renames) -> Statements {
    let mut statements = Statements::new();
    for guardrail in guardrail::selecting(facts.context.snapshot, facts.namespace) {
        let object = guardrail::GUARDRAILS
            .kind()
            .object(&Key::cluster(guardrail.name.clone()));
        for result in guardrail.evaluate(facts) {
            let name = renames.of_assertion(&guardrail.name, result.assertion);
            let subject = Subject::Assertion {
                guardrail: renames.of_object(object.clone()),
                name,
            };
            statements.insert(subject, result.result.to_string());
        }
    }
    statements
}

pub fn findings(facts: &Facts<'_>, renames: &Renames) -> Statements {
    let mut findings: Vec<_> = facts.findings().iter().collect();
    findings.sort();
    findings.dedup();
    let mut seen: BTreeMap<(Rule, ObjectRef, Path), usize> = BTreeMap::new();
    let mut statements = Statements::new();
    for finding in findings {
        let object = renames.of_object(finding.object.clone());
        let field = Path(
            finding
                .path
                .0
                .iter()
                .filter(|step| matches!(step, Step::Field(_)))
                .cloned()
                .collect(),
        );
        let nth = seen
            .entry((finding.rule, object.clone(), field.clone()))
            .or_default();
        *nth += 1;
        let subject = Subject::Finding {
            rule: finding.rule,
            object,
            field,
            nth: *nth,
        };
        statements.insert(
            subject,
            format!("{}: {}", finding.severity, finding.message),
        );
    }
    statements
}
