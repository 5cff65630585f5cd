//! Reads from a cluster the objects that a change replaces, and those that it is judged by.

use std::{borrow::Cow, collections::BTreeSet};

use futures::future::join_all;

use crate::{
    base::{Gaps, Key, Name},
    catalog::Resource,
    report::diff::{self, Id, Objects, Proposal},
    source::Loader,
    storage::pods::has_pods,
};

/// Leaves out of the proposal what can have no bearing on policy, and returns how many those are.
pub async fn read(
    loader: &Loader,
    proposal: &mut Proposal,
    stored: &mut Objects<'_>,
    gaps: &mut Gaps,
) -> usize {
    let mut listed = BTreeSet::new();
    let touched: Vec<Id> = proposal.manifests().map(Id::of).collect();
    let wanted = diff::wants_neighbours(&proposal.objects(stored), &touched, false);
    list(loader, wanted, &mut listed, stored, gaps).await;

    let may_be_read = diff::may_be_read(&proposal.objects(stored), &loader.snapshot);
    let left_out = proposal.retain(|id, manifest| may_be_read(id, &manifest.value));
    let mut unread = BTreeSet::new();
    for (live, manifest) in loader
        .live_versions(proposal.manifests())
        .await
        .into_iter()
        .zip(proposal.manifests())
    {
        match live {
            Ok(live) => stored.extend(live.map(|live| (Id::of(manifest), Cow::Owned(live)))),
            Err(gap) => {
                gaps.insert(gap);
                unread.insert(Id::of(manifest));
            }
        }
    }
    // It would be taken for a new one.
    proposal.retain(|id, _| !unread.contains(id) || id.is_evaluated());
    proposal.merge_into(stored);

    let wanted = diff::wants_neighbours(&proposal.objects(stored), &touched, true);
    list(loader, wanted, &mut listed, stored, gaps).await;

    let tightened: Vec<Name> = diff::tightened(&proposal.objects(stored))
        .into_iter()
        .cloned()
        .collect();
    let resources = loader.snapshot.catalog.resources.iter();
    let with_pods: Vec<_> = resources
        .filter(|own| has_pods(&own.group, &own.kind))
        .collect();
    for namespace in &tightened {
        store(loader, &with_pods, namespace, stored, gaps).await;
    }
    left_out
}

async fn list(
    loader: &Loader,
    is_wanted: impl Fn(&str, &str) -> bool,
    listed: &mut BTreeSet<(Name, Name)>,
    stored: &mut Objects<'_>,
    gaps: &mut Gaps,
) {
    let resources: Vec<_> = (loader.snapshot.catalog.resources.iter())
        .filter(|own| {
            is_wanted(&own.group, &own.kind) && listed.insert((own.group.clone(), own.kind.clone()))
        })
        .collect();
    store(loader, &resources, "", stored, gaps).await;
}

async fn store(
    loader: &Loader,
    resources: &[&Resource],
    namespace: &str,
    stored: &mut Objects<'_>,
    gaps: &mut Gaps,
) {
    let lists = join_all(
        resources
            .iter()
            .map(|resource| loader.list(resource, namespace)),
    )
    .await;
    for (resource, objects) in resources.iter().zip(lists) {
        for object in objects.map_err(|gap| gaps.insert(gap)).unwrap_or_default() {
            let id = Id {
                group: resource.group.clone(),
                kind: resource.kind.clone(),
                key: Key::of(&object),
            };
            stored.entry(id).or_insert(Cow::Owned(object));
        }
    }
}
