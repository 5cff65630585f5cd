//! Lint of a set of files: each manifest alone, then beside the other objects, and where each
//! finding was written.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    sync::Arc,
};

use super::{caret, selectors};
use crate::{
    base::{Gap, Gaps, Truth},
    effective::FINDERS,
    finding::{Finding, ObjectRef, Rule, Severity},
    manifest::{Files, Manifest, Sources},
    policy::{Context, LooksAt, admission::kyverno},
    snapshot::{Authority, Inputs, Kind, RBAC, Snapshot, Table, home_of},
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
    /// The kustomizations and charts in whose rendering it was found.
    pub roots: Vec<String>,
}

/// What was found in manifests that are applied together.
pub struct Found {
    /// For each manifest in order, the result of [`check_manifest`](super::check_manifest).
    pub alone: Vec<Option<Vec<Finding>>>,
    pub in_context: Vec<Finding>,
}

#[derive(Default)]
pub struct Linted {
    /// In the order of the files.
    pub findings: Vec<Located>,
    /// How many manifests some rule is about.
    pub checked: usize,
    pub unchecked: usize,
    pub gaps: Gaps,
    pub has_unparsed: bool,
}

/// Whether lint has rules for a kind of this name, with no CRD to go by.
fn is_linted(kind: &str) -> bool {
    const ENDINGS: [&str; 4] = [
        "Authentication",
        "Policy",
        "PolicyBinding",
        "PolicyException",
    ];
    match kind {
        "Executor" | "Guardrail" => true,
        _ if RBAC.iter().any(|own| own.name() == kind) => true,
        _ => ENDINGS.iter().any(|ending| kind.ends_with(ending)),
    }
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
            .filter(|finder| !matches!(finder.looks_at, LooksAt::Manifest | LooksAt::Installation));
        found.extend(finders.flat_map(|finder| (finder.find)(context, home)));
    }
    for manifest in manifests {
        let kinds = context
            .snapshot
            .tables_of(manifest, &selectors::kinds())
            .into_iter();
        found.extend(kinds.filter_map(|kind| {
            selectors::selecting_nothing(context.snapshot, kind, &manifest.key)
        }));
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
    pub fn add(
        &mut self,
        files: &Files,
        sources: Option<&Sources>,
        Found { alone, in_context }: Found,
        ignored: &[Rule],
    ) {
        let checked = alone.iter().flatten().count();
        self.checked += checked;
        self.unchecked += alone.len() - checked;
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

        let roots = Vec::from_iter(sources.map(|sources| sources.root.clone()));
        let mut add = |finding, (file, range)| {
            let roots = roots.clone();
            self.findings.push(Located {
                finding,
                file,
                range,
                roots,
            });
        };
        for (manifest, finding) in found {
            if finding.rule == Rule::CheckFailed {
                self.gaps.insert(Gap::new(&finding.message));
            }
            let (file, field) = match sources {
                Some(sources) => sources.locate(manifest, &finding.path.0),
                None => (manifest.file.clone(), manifest.span.locate(&finding.path.0)),
            };
            let range = caret::in_expression(&finding, &manifest.value, &file.text, &field)
                .unwrap_or(field);
            add(finding, (file, range));
        }
        self.has_unparsed |= !files.broken.is_empty();
        if ignored.contains(&Rule::Unreadable) {
            return;
        }
        for broken in &files.broken {
            let place = match sources {
                Some(sources) => sources.locate_text(&broken.file, broken.offset),
                None => (broken.file.clone(), broken.offset..broken.offset),
            };
            add(
                Finding::new(Rule::Unreadable, ObjectRef::default(), &broken.cause),
                place,
            );
        }
        let templates = files.templates.iter().filter(|own| own.may_be(is_linted));
        self.gaps.extend(templates.map(Gap::new));
    }

    /// Puts the findings in the order of the files, and has one that a base gives to several
    /// overlays only once.
    pub fn finish(mut self) -> Self {
        let mut merged: Vec<Located> = Vec::new();
        let mut positions = BTreeMap::new();
        for located in std::mem::take(&mut self.findings) {
            let Finding {
                rule,
                path,
                message,
                object,
                ..
            } = located.finding.clone();
            // Only where it could not be traced to a line does the object tell two apart.
            let object =
                (located.roots.is_empty() || located.range.start == 0).then_some(object.key.name);
            let identity = (
                located.file.name.clone(),
                located.range.start,
                rule,
                path,
                message,
                object,
            );
            match positions.get(&identity).and_then(|&at| merged.get_mut(at)) {
                Some(Located { roots, .. }) => {
                    roots.extend(located.roots);
                    roots.dedup();
                }
                None => {
                    positions.insert(identity, merged.len());
                    merged.push(located);
                }
            }
        }
        merged.sort_by(|a, b| (&a.file.name, a.range.start).cmp(&(&b.file.name, b.range.start)));
        self.findings = merged;
        if self.checked == 0 && self.findings.is_empty() {
            self.gaps.insert(Gap::new(
                "nothing was checked: the input holds no policy, no RBAC, and no object whose CRD is at hand",
            ));
        }
        self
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
