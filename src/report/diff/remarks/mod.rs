//! What can be said of each changed object from the object itself and its neighbours.

mod accounts;
mod admission;
mod exposure;
mod isolation;
mod marks;
mod namespaces;
mod others;
mod params;
mod pod_security;
mod predecessors;
mod selections;
mod traffic;
mod wanted;
mod width;
mod workloads;

use std::collections::{BTreeMap, BTreeSet};

pub use pod_security::tightened;
pub use wanted::{may_be_read, wants_neighbours, wants_rbac};

use super::{
    Category, Change, Report, Risk,
    causes::Clause,
    objects::{Edit, Family, Forms, Renames, Sides},
};
use crate::{
    base::{Name, text::join},
    finding::ObjectRef,
    policy::mesh,
    snapshot::Snapshot,
};
use accounts::Accounts;
use isolation::Isolation;
use params::Params;
use predecessors::Predecessors;
use selections::Selections;
use workloads::Pod;

/// The end of a sentence about an object that we only recognise.
const NOT_WORKED_OUT: &str = "has an effect that is not worked out";

pub struct Remark {
    pub clause: Clause,
    twin: Twin,
}

/// What the sections may have said already, more exactly.
enum Twin {
    None,
    /// An effect of the same object, with the same risk. There is one only if a namespace feels it.
    Effect,
    /// A change to how this admission policy stands in the namespace.
    Standing(Name),
    /// The levels that come and go, which the sections list but cannot rank.
    PodSecurity,
}

impl Remark {
    fn new(risk: Risk, text: impl AsRef<str>) -> Self {
        Self {
            clause: Clause::new(risk, text),
            twin: Twin::None,
        }
    }

    fn evaluated(self) -> Self {
        self.with_twin(Twin::Effect)
    }

    fn with_twin(self, twin: Twin) -> Self {
        Self { twin, ..self }
    }
}

struct Entry {
    category: Category,
    remarks: Vec<Remark>,
}

#[derive(Default)]
pub struct Remarks {
    entries: BTreeMap<ObjectRef, Entry>,
    /// Every object that changes at all, with whether it goes.
    edited: BTreeMap<ObjectRef, bool>,
    /// The changed bindings and exceptions, by the policies that they name.
    naming: BTreeMap<Name, Vec<ObjectRef>>,
    pub renames: Renames,
    /// The namespaces that go with all that is in them.
    pub gone: BTreeSet<Name>,
    /// The changed objects that in themselves have no bearing on policy.
    pub unrelated: Vec<ObjectRef>,
}

/// What an edit is judged by.
struct Surroundings<'a> {
    before: &'a Snapshot,
    engine_namespaces: [&'a str; 2],
    forms: Forms<'a>,
    params: Params,
    selections: Selections<'a>,
    /// Before the change, and after it.
    isolation: [Isolation<'a>; 2],
    predecessors: Predecessors<'a>,
    /// The namespaces from which an object goes.
    occupied: BTreeSet<&'a Name>,
    accounts: Accounts<'a>,
    workloads: pod_security::Workloads<'a>,
}

impl Remarks {
    pub fn about(sides: &Sides<'_>, before: &Snapshot, after: &Snapshot) -> Self {
        let edits: Vec<Edit<'_>> = sides.edits().collect();
        let mut all = Self {
            edited: edits
                .iter()
                .map(|own| (own.id.object(), own.new.is_none()))
                .collect(),
            gone: namespaces::gone(&edits, sides),
            ..Self::default()
        };
        let mut around = Surroundings {
            before,
            engine_namespaces: [
                mesh::root_namespace(before),
                &before.settings.kyverno_namespace,
            ],
            forms: Forms::new(sides),
            params: Params::new(sides, &after.settings),
            selections: Selections::new(sides, after),
            isolation: [&sides.before, &sides.after]
                .map(|side| Isolation::new(side, mesh::root_namespace(after))),
            predecessors: Predecessors::new(&edits),
            occupied: edits
                .iter()
                .filter(|own| own.new.is_none())
                .map(|own| &own.id.key.namespace)
                .collect(),
            accounts: Accounts::new(sides, before, after),
            workloads: pod_security::Workloads::new(sides),
        };
        for edit in around.forms.without_renames(&edits) {
            all.add(edit, &around);
        }
        all.renames = around.forms.renames;
        all
    }

    fn add<'a>(&mut self, edit: Edit<'a>, around: &Surroundings<'a>) {
        let (id, family) = (edit.id, edit.id.family());
        let is_in_place = edit.old.is_some() && edit.new.is_some();
        let forms = || [edit.old, edit.new].map(|own| own.map(|own| around.forms.of(id, own)));
        let mut category = if is_in_place {
            Category::Edited
        } else {
            Category::Policy
        };
        let mut remarks = match family {
            Family::Evaluated => marks::of_delivery(edit),
            Family::Namespace if edit.new.is_none() && self.gone.contains(&id.key.name) => {
                category = Category::Namespace;
                vec![namespaces::ending(&id.key.name, around)]
            }
            Family::Namespace => {
                category = Category::Namespace;
                namespaces::remarks(edit, around)
            }
            Family::Admission | Family::Exception => admission::remarks(id, forms()),
            Family::Traffic => traffic::remarks(id, forms(), &around.isolation),
            Family::Recognised => others::recognised(forms()),
            Family::Installer => others::installer(edit, forms()),
            Family::Other if edit.versions().any(|own| Pod::of(id, own).is_some()) => {
                category = Category::Workload;
                workloads::remarks(edit, around)
            }
            Family::Other => others::remarks(edit, around),
        };
        // What is in an engine's namespace acts on others, and so does what a policy reads.
        let home = &id.key.namespace;
        if self.gone.contains(home)
            && !around.engine_namespaces.contains(&&**home)
            && family != Family::Exception
        {
            remarks.clear();
        }
        let as_param = around.params.remarks(edit);
        if !as_param.is_empty() {
            category = Category::Edited;
            remarks.extend(as_param);
        }

        for policy in edit.versions().flat_map(Forms::policies_named_by) {
            self.naming
                .entry(policy.into())
                .or_default()
                .push(id.object());
        }
        if !remarks.is_empty() {
            let entry = Entry {
                category,
                remarks: Vec::new(),
            };
            self.entries
                .entry(id.object())
                .or_insert(entry)
                .remarks
                .extend(remarks);
        } else if matches!(family, Family::Other | Family::Installer)
            && others::is_really_changed(edit)
        {
            self.unrelated.push(id.object());
        }
    }

    pub fn is_edited(&self, object: &ObjectRef) -> bool {
        self.edited.contains_key(object)
    }

    pub fn is_removed(&self, object: &ObjectRef) -> bool {
        self.edited.get(object) == Some(&true)
    }

    pub fn naming(&self, policy: &str) -> &[ObjectRef] {
        self.naming.get(policy).map_or(&[], Vec::as_slice)
    }

    fn of(&self, object: &ObjectRef) -> &[Remark] {
        self.entries.get(object).map_or(&[], |own| &own.remarks)
    }

    pub fn clauses(&self, object: &ObjectRef) -> impl Iterator<Item = &Clause> {
        self.of(object).iter().map(|remark| &remark.clause)
    }

    /// The worst change to the namespace's Pod Security labels.
    pub fn pod_security(&self, namespace: &ObjectRef) -> Option<Risk> {
        let remarks = self.of(namespace).iter();
        let of_labels = remarks.filter(|remark| matches!(remark.twin, Twin::PodSecurity));
        of_labels.map(|remark| remark.clause.risk).min()
    }

    /// Adds what the sections have not said already.
    pub fn add_to(&self, report: &mut Report<'_>) {
        let (mut attached, mut standings) = (BTreeSet::new(), BTreeSet::new());
        for Change {
            category,
            subject,
            namespace,
            risk,
            ..
        } in &report.changes
        {
            match (category, subject.split_once('/')) {
                (Category::Attached, _) => _ = attached.insert((subject.clone(), *risk)),
                (Category::Admission, Some((_, name))) => {
                    _ = standings.insert((namespace.clone(), Name::new(name)))
                }
                _ => {}
            }
        }
        for (object, Entry { category, remarks }) in &self.entries {
            let said = report.causes.risks_of(object);
            let mut by_risk: BTreeMap<Risk, Vec<&str>> = BTreeMap::new();
            for Remark { clause, twin } in remarks {
                let (is_said, is_listed) = match twin {
                    Twin::None | Twin::PodSecurity => (false, false),
                    Twin::Effect => (
                        said.contains(&clause.risk),
                        attached.contains(&(object.to_string(), clause.risk)),
                    ),
                    Twin::Standing(policy) => (
                        standings.contains(&(object.key.name.clone(), policy.clone())),
                        false,
                    ),
                };
                if is_said {
                    continue;
                }
                report.causes.add(object.clone(), clause.clone(), None);
                if !is_listed {
                    by_risk.entry(clause.risk).or_default().push(&clause.text);
                }
            }
            for (risk, texts) in by_risk {
                let text = Some(join(texts, "; "));
                let (before, after) = if self.is_removed(object) {
                    (text, None)
                } else {
                    (None, text)
                };
                let home = if *category == Category::Namespace {
                    &object.key.name
                } else {
                    &object.key.namespace
                };
                report.changes.push(Change {
                    category: *category,
                    subject: object.to_string(),
                    before,
                    after,
                    namespace: home.clone(),
                    risk,
                });
            }
        }
    }
}
