//! Lint of a set of files: each manifest alone, then beside the other objects, and where each
//! finding was written.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    sync::Arc,
};

use crate::{
    base::{Gap, Gaps, Truth},
    effective::FINDERS,
    finding::{Finding, ObjectRef, Rule, Severity},
    manifest::{Files, Manifest},
    policy::{Context, LooksAt, admission::kyverno},
    snapshot::{Authority, Inputs, Kind, Snapshot, Table, home_of},
    yaml::File,
};

/// On an object: the ids of rules to silence for it, separated by commas.
const IGNORE_ANNOTATION: &str = "inforce.dev/ignore";

/// What the manifests are set beside.
#[derive(Clone, Copy, PartialEq)]
pub enum Among {
    /// Only each other, though they may be a part of what a cluster has.
    Files,
    Cluster,
}

/// A finding, and where it was written.
pub struct Located {
    pub finding: Finding,
    pub file: Arc<File>,
    pub range: Range<usize>,
}

pub struct Linted {
    /// In the order of the files.
    pub findings: Vec<Located>,
    /// How many manifests some rule is about.
    pub checked: usize,
    pub gaps: Gaps,
    pub all_parsed: bool,
}

/// What must be read from a cluster to lint these manifests against it.
pub fn inputs(snapshot: &Snapshot, manifests: &[Manifest]) -> Inputs {
    let has_any = |kinds: &[Kind]| {
        manifests
            .iter()
            .any(|manifest| !snapshot.tables_of(manifest, kinds).is_empty())
    };
    let mut inputs = Inputs::default();
    for finder in FINDERS {
        if matches!(finder.looks_at, LooksAt::Relations(kinds) if has_any(kinds)) {
            inputs = inputs.and((finder.inputs)(Authority::ApiServer));
        }
    }
    if has_any(&kyverno::POLICIES.map(Table::kind)) {
        inputs = inputs.and(kyverno::lint_inputs(Authority::ApiServer));
    }
    inputs
}

/// The namespaces whose findings are about these manifests.
fn homes(manifests: &[Manifest]) -> Vec<&str> {
    let homes: BTreeSet<&str> = manifests
        .iter()
        .map(|manifest| home_of(&manifest.key))
        .collect();
    homes.into_iter().collect()
}

/// The findings that a manifest alone does not show. The context's snapshot must hold the
/// manifests.
pub fn in_context(context: Context<'_>, manifests: &[Manifest], among: Among) -> Vec<Finding> {
    let mut found = Vec::new();
    for home in homes(manifests) {
        let finders = FINDERS
            .iter()
            .filter(|finder| !matches!(finder.looks_at, LooksAt::Manifest));
        found.extend(finders.flat_map(|finder| (finder.find)(context, home)));
    }
    for finding in &mut found {
        let misses_another = matches!(
            finding.rule,
            Rule::BindingWithoutPolicy | Rule::PolicyWithoutBinding | Rule::ExceptionWithoutPolicy
        );
        if misses_another && among == Among::Files {
            finding.message += " (among these files)";
        }
    }
    found
}

impl Linted {
    /// `alone` has the result of [`check`](super::check) for each manifest, in order.
    pub fn new(
        files: &Files,
        alone: Vec<Option<Vec<Finding>>>,
        in_context: Vec<Finding>,
        ignored: &[Rule],
    ) -> Self {
        let checked = alone.iter().flatten().count();
        let mut found: Vec<(&Manifest, Finding)> = Vec::new();
        for (manifest, findings) in files.manifests.iter().zip(alone) {
            found.extend(
                findings
                    .into_iter()
                    .flatten()
                    .map(|finding| (manifest, finding)),
            );
        }
        // What lint has already explained need not also be called unreadable.
        let errors = found
            .iter()
            .filter(|(_, finding)| finding.severity == Severity::Error);
        let explained: BTreeSet<ObjectRef> =
            errors.map(|(manifest, _)| manifest.object()).collect();
        let by_object: BTreeMap<_, _> = files
            .manifests
            .iter()
            .map(|manifest| (manifest.object(), manifest))
            .collect();
        for finding in in_context {
            let is_explained =
                finding.rule == Rule::Unreadable && explained.contains(&finding.object);
            if !is_explained && let Some(manifest) = by_object.get(&finding.object) {
                found.push((manifest, finding));
            }
        }
        found.retain(|(manifest, finding)| {
            !ignored.contains(&finding.rule) && !silences(manifest, finding.rule)
        });

        let mut findings: Vec<Located> = found
            .into_iter()
            .map(|(manifest, finding)| locate(manifest, finding))
            .collect();
        findings.extend(files.broken.iter().map(|broken| Located {
            finding: Finding::new(Rule::Unreadable, ObjectRef::default(), &broken.cause),
            file: broken.file.clone(),
            range: broken.offset..broken.offset,
        }));
        findings.sort_by(|a, b| (&a.file.name, a.range.start).cmp(&(&b.file.name, b.range.start)));
        let failed_checks = findings
            .iter()
            .filter(|located| located.finding.rule == Rule::CheckFailed);
        let gaps = failed_checks
            .map(|located| Gap::new(&located.finding.message))
            .collect();
        Self {
            findings,
            checked,
            gaps,
            all_parsed: files.broken.is_empty(),
        }
    }

    pub fn count(&self, severity: Severity) -> usize {
        self.findings
            .iter()
            .filter(|located| located.finding.severity == severity)
            .count()
    }

    /// An error is an answer, whatever else is unknown.
    pub fn is_clean(&self) -> Truth {
        Truth::from(self.count(Severity::Error) == 0).and(Truth::Yes.unless(&self.gaps))
    }
}

fn silences(manifest: &Manifest, rule: Rule) -> bool {
    let listed = manifest.value["metadata"]["annotations"][IGNORE_ANNOTATION]
        .as_str()
        .unwrap_or_default();
    listed.split(',').any(|id| id.trim() == rule.id())
}

fn locate(manifest: &Manifest, finding: Finding) -> Located {
    Located {
        file: manifest.file.clone(),
        range: manifest.span.locate(&finding.path.0),
        finding,
    }
}

impl Located {
    pub fn line(&self) -> usize {
        self.file.line(self.range.start).0
    }

    /// Empty for a document that did not parse.
    pub fn object(&self) -> String {
        if self.finding.object.kind.is_empty() {
            String::new()
        } else {
            self.finding.object.to_string()
        }
    }
}
