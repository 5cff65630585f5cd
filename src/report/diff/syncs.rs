//! The syncs of Flux and Argo CD whose verdict changes.

use std::collections::BTreeMap;

use super::{
    Report, Risk, Sides,
    causes::title,
    executors::{Regranted, Verdict, explain},
    rights::differing_bindings,
};
use crate::{
    base::{Key, text::some_of},
    finding::ObjectRef,
    policy::executor::{
        Executor,
        derived::{self, Derived, GITOPS, LiveMarks},
    },
    rbac::{Action, Identity},
    snapshot::Snapshot,
};

const SHOWN_UNCHECKED: usize = 5;

/// Returns a note of the syncs that are not known in full.
pub fn compare(
    before: &Snapshot,
    after: &Snapshot,
    objects: &Sides<'_>,
    report: &mut Report<'_>,
) -> Option<String> {
    if derived::SOURCES
        .iter()
        .all(|&kind| before.count(kind) + after.count(kind) == 0)
    {
        return None;
    }
    let [old, new] = [(before, &objects.before), (after, &objects.after)].map(|(side, objects)| {
        let marks = LiveMarks::among(objects.iter().map(|(id, object)| (&id.key, *object)));
        let all = derived::all(side, &GITOPS, &marks);
        let derived = all.filter_map(|(object, _, derived)| Some((object, derived.ok()?)));
        derived.collect::<BTreeMap<ObjectRef, Derived>>()
    });
    let executors = Vec::from_iter(new.iter().map(|(source, derived)| {
        let earlier = old.get(source);
        let first = earlier.map_or_else(|| derived.clone(), |own| derived.following(own));
        (source, Executor::of(&first), earlier != Some(derived))
    }));
    let edited = executors.iter().filter(|(.., is_edited)| *is_edited);
    let mut at_sync = after.clone();
    at_sync.rbac = derived::rbac_at_sync(after, &before.rbac, edited.map(|(_, own, _)| own));

    let regranted = Regranted::between(before, after);
    let revoked = differing_bindings(before, after);
    let loses_rights = |account: &Key| {
        let who = Identity::service_account(&account.namespace, &account.name);
        let mut subjects = revoked.iter().flat_map(|binding| &binding.subjects);
        subjects.any(|subject| who.is(subject))
    };
    for (source, executor, is_edited) in &executors {
        if !is_edited && regranted.spares(executor) {
            continue;
        }
        let account = &new[*source].account.key;
        let was = old
            .get(*source)
            .map(|own| Verdict::of(&Executor::of(own), before));
        let is = Verdict::of(executor, &at_sync);
        let (risk, effect) = if was.as_ref() != Some(&is) {
            is.effect(was.as_ref(), |denials| breaks(account, denials))
        } else if is.is_unknown() && loses_rights(account) {
            let effect = format!(
                "may break: the rights of {account} change, and not all that it applies is checked"
            );
            (Risk::Unknown, effect)
        } else {
            continue;
        };
        explain(
            report,
            source.to_string(),
            source,
            [was, Some(is)],
            (risk, effect),
        );
    }
    for (source, derived) in old.iter().filter(|(own, _)| !derived::contains(after, own)) {
        let last = Executor::of(&derived.teardown());
        let [was, is] = [before, &at_sync].map(|side| Verdict::of(&last, side));
        let effect = is.effect(Some(&was), |denials| breaks(&derived.account.key, denials));
        if effect.0 == Risk::Breaks {
            explain(
                report,
                source.to_string(),
                source,
                [Some(was), Some(is)],
                effect,
            );
        }
    }
    unchecked(after)
}

/// One verb for each resource says enough, and `executors` has the rest.
fn breaks(account: &Key, denials: &[&Action]) -> String {
    let mut firsts: BTreeMap<_, &Action> = BTreeMap::new();
    for &action in denials {
        let first =
            (firsts.entry((&action.namespace, &action.group, &action.resource))).or_insert(action);
        if action.verb == "create" {
            *first = action;
        }
    }
    let denials = some_of(firsts.into_values(), 3, "; ");
    let Key { namespace, name } = account;
    format!("breaks tenant {namespace}: its account {name} may not {denials}")
}

fn unchecked(snapshot: &Snapshot) -> Option<String> {
    let sources = GITOPS.iter().flat_map(|table| {
        snapshot.all(table).filter_map(|(key, source)| {
            let why = source.inventory.unknowns.first()?;
            Some(format!("{} ({why})", title(&table.kind().object(key))))
        })
    });
    let sources = some_of(sources, SHOWN_UNCHECKED, "; ");
    (!sources.is_empty()).then(|| format!("not checked: {sources}"))
}
