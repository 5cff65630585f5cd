//! Objects that were only renamed, and policies that were edited in place.

use std::collections::BTreeMap;

use crate::{
    base::Key,
    crd::{executor, guardrail, status::spec_digest},
    model::{
        istio::{Attachable, PeerAuthentication},
        kyverno, vap as admission,
    },
    snapshot::{Change, Kind, Object, Snapshot},
};

/// A digest of what a policy says, for the kinds whose rules we do not evaluate.
fn rules(object: &Object) -> Option<u64> {
    let classic = object.get::<kyverno::Policy>().map(|policy| &policy.manifest);
    let manifest = classic.or(object.get::<kyverno::CelPolicy>().map(|policy| &policy.manifest));
    let native = object.get::<admission::Policy>().map(|policy| policy.spec_digest);
    manifest
        .map(|it| spec_digest(&it["spec"]))
        .or(native)
        .or(object.get::<Attachable>().map(|policy| policy.spec_digest))
}

fn same<T: 'static, P: PartialEq>(old: &Object, new: &Object, part: impl Fn(&T) -> &P) -> bool {
    old.get().zip(new.get()).is_some_and(|(old, new)| part(old) == part(new))
}

fn is_twin(old: &Object, new: &Object) -> bool {
    rules(old).is_some_and(|rules| Some(rules) == self::rules(new))
        || same(old, new, |it: &admission::Binding| it)
        || same(old, new, |it: &executor::Stored| &it.requirements)
        || same(old, new, |it: &guardrail::Stored| &it.compiled.spec)
        || (same(old, new, |it: &PeerAuthentication| &it.selector)
            && same(old, new, |it: &PeerAuthentication| &it.mode))
}

pub fn edited<'a>(before: &'a Snapshot, after: &'a Snapshot) -> impl Iterator<Item = (Kind, &'a Key)> {
    Kind::MESH.iter().chain(Kind::ADMISSION).flat_map(move |&kind| {
        let differs =
            |it: &Change<'_>| it.old.and_then(rules).zip(it.new.and_then(rules)).is_some_and(|(old, new)| old != new);
        after.changes_since(before, kind).filter(differs).map(move |change| (kind, change.key))
    })
}

/// For each object or assertion that goes while an equal one comes, its old title and its new one.
pub fn renames(before: &Snapshot, after: &Snapshot) -> BTreeMap<String, String> {
    let mut renames = BTreeMap::new();
    for &kind in Kind::MESH.iter().chain(Kind::ADMISSION).chain(&[Kind::Executor, Kind::Guardrail]) {
        let mut come: BTreeMap<&str, Vec<(&Key, &Object)>> = BTreeMap::new();
        for Change { key, new, .. } in after.changes_since(before, kind).filter(|change| change.old.is_none()) {
            come.entry(&key.namespace).or_default().extend(new.map(|new| (key, new)));
        }
        for Change { key, old, .. } in after.changes_since(before, kind).filter(|change| change.new.is_none()) {
            let Some((old, candidates)) = old.zip(come.get_mut(key.namespace.as_str())) else { continue };
            if let Some((twin, _)) =
                candidates.iter().position(|(_, new)| is_twin(old, new)).map(|at| candidates.swap_remove(at))
            {
                // Admission entries name a policy without its namespace.
                let bare = |key: &Key| kind.title(&Key::cluster(key.name.clone()));
                renames.extend([(kind.title(key), kind.title(twin)), (bare(key), bare(twin))]);
            }
        }
    }
    for Change { key, old, new } in after.changes_since(before, Kind::Guardrail) {
        let [old, new] = [old, new]
            .map(|it| it.and_then(Object::get::<guardrail::Stored>).map_or(&[][..], |it| &it.compiled.spec.assertions));
        for gone in old.iter().filter(|old| new.iter().all(|new| new.name != old.name)) {
            let twin = new.iter().find(|new| new.expression == gone.expression);
            renames.extend(
                twin.map(|twin| (format!("Guardrail/{key} {}", gone.name), format!("Guardrail/{key} {}", twin.name))),
            );
        }
    }
    renames
}
