//! Objects that go while an equal one comes.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::Value;

use super::{Edit, Family, Id, Sides, form::form};
use crate::{
    base::{Key, Name, json::items},
    finding::ObjectRef,
    model::{kyverno, vap},
};

/// The new name of each.
#[derive(Default)]
pub struct Renames(BTreeMap<ObjectRef, ObjectRef>);

impl Renames {
    pub fn of(&self, object: ObjectRef) -> ObjectRef {
        self.0.get(&object).cloned().unwrap_or(object)
    }

    fn add(&mut self, from: &Id, to: &Id) {
        // Admission entries name a policy without its namespace.
        let bare = |id: &Id| ObjectRef::new(&id.kind, &Key::cluster(id.key.name.clone()));
        self.0.insert(bare(from), bare(to));
        self.0.insert(from.object(), to.object());
    }
}

/// Gives each policy its [form], which for some depends on what refers to them by name.
pub struct Forms<'a> {
    /// The policies that exceptions name, on either side.
    excepted: BTreeSet<&'a str>,
    /// The policies that bindings name, before and after.
    bound: [BTreeSet<&'a str>; 2],
    pub renames: Renames,
}

impl<'a> Forms<'a> {
    pub fn new(sides: &Sides<'a>) -> Self {
        let both = [&sides.before, &sides.after];
        let exceptions = both
            .into_iter()
            .flat_map(|side| Sides::of(side, &[Family::Exception]));
        Self {
            excepted: exceptions
                .flat_map(|(_, own)| Self::policies_named_by(own))
                .collect(),
            bound: both.map(|side| {
                let policies = Sides::of(side, &[Family::Admission]);
                policies
                    .flat_map(|(_, own)| Self::policies_named_by(own))
                    .collect()
            }),
            renames: Renames::default(),
        }
    }

    /// By a binding or an exception, without their namespaces.
    pub fn policies_named_by(object: &Value) -> impl Iterator<Item = &str> {
        let spec = &object["spec"];
        let exempted = items(&spec["exceptions"])
            .iter()
            .map(|own| &own["policyName"]);
        let referred = items(&spec["policyRefs"]).iter().map(|own| &own["name"]);
        let names = exempted.chain(referred).chain([&spec["policyName"]]);
        names.filter_map(|name| name.as_str()?.rsplit('/').next())
    }

    fn is_excepted(&self, id: &Id) -> bool {
        let is_named = |pattern: &&str| kyverno::glob(pattern, &id.key.name);
        id.group.ends_with(kyverno::GROUP) && self.excepted.iter().any(is_named)
    }

    pub fn of(&self, id: &Id, object: &Value) -> Value {
        let mut form = form(id, object, self.is_excepted(id));
        if let Some(policy) = id.kind.strip_suffix("Binding")
            && let Some(name) = form.pointer_mut("/spec/policyName")
        {
            let named = ObjectRef::new(policy, &Key::cluster(name.as_str().unwrap_or_default()));
            *name = self.renames.of(named).key.name.as_str().into();
        }
        form
    }

    /// Whether the object would do the same under any other name.
    fn can_be_renamed(&self, Edit { id, new, .. }: Edit<'_>) -> bool {
        let other_side = &self.bound[usize::from(new.is_none())];
        match id.family() {
            // Mutations run in order of their names.
            Family::Admission if id.group == vap::GROUP && id.kind.starts_with("Mutating") => false,
            Family::Admission if id.kind.ends_with("AdmissionPolicy") => {
                !other_side.contains(&*id.key.name)
            }
            Family::Admission => !self.is_excepted(id),
            Family::Exception | Family::Traffic => true,
            Family::Evaluated => id.group != crate::rbac::GROUP,
            Family::Recognised => id.kind == "RequestAuthentication",
            Family::Namespace | Family::Installer | Family::Other => false,
        }
    }

    /// Records the renames among the edits, and returns the rest.
    pub fn without_renames<'e>(&mut self, edits: &[Edit<'e>]) -> Vec<Edit<'e>> {
        // A binding's form depends on what became of its policy.
        let (bindings, others): (Vec<_>, Vec<_>) = edits
            .iter()
            .partition(|edit| edit.id.kind.ends_with("Binding"));
        let mut rest = self.pair_off(others);
        rest.extend(self.pair_off(bindings));
        rest
    }

    fn pair_off<'e>(&mut self, edits: Vec<Edit<'e>>) -> Vec<Edit<'e>> {
        let mut rest = Vec::new();
        let mut alike: HashMap<([&Name; 3], Value), [Vec<Edit<'e>>; 2]> = HashMap::new();
        for edit in edits {
            let Edit { id, old, new } = edit;
            match old.xor(new) {
                Some(object) if self.can_be_renamed(edit) => {
                    let likeness = (
                        [&id.group, &id.kind, &id.key.namespace],
                        self.of(id, object),
                    );
                    alike.entry(likeness).or_default()[usize::from(new.is_some())].push(edit);
                }
                _ => rest.push(edit),
            }
        }
        for [gone, come] in alike.into_values() {
            for (from, to) in gone.iter().zip(&come) {
                self.renames.add(from.id, to.id);
            }
            let paired = gone.len().min(come.len());
            rest.extend([&gone[paired..], &come[paired..]].concat());
        }
        rest.sort_by_key(|edit| edit.id);
        rest
    }
}
