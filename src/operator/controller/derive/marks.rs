//! Watches the metadata of the kinds that sources apply, for the marks by which an object opts out.
//! Which kinds those are shows only in the inventories, and a kind that we may not list is left out.

use std::{collections::BTreeSet, convert::Infallible, sync::Arc};

use kube::Client;
use prometheus::IntCounterVec;
use serde_json::Value;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::{
    base::{Key, Name, SyncState, aside},
    catalog::Catalog,
    kube_io::{
        Target,
        watch::{Heartbeat, Sink, Watch, Watcher},
        whoami,
    },
    policy::executor::derived::{self, LiveMarks, Source},
    rbac::{Action, Identity, Oracle, qualified},
    snapshot::{RBAC, Snapshot},
};

/// A group and a kind.
type GroupKind = (Name, Name);

#[derive(Clone, Default)]
pub struct Seen {
    pub marks: LiveMarks,
    /// The kinds that have yet to be listed.
    awaited: BTreeSet<GroupKind>,
}

impl Seen {
    /// Whether its Executor would change again in a moment.
    pub fn is_awaited(&self, source: &Source) -> bool {
        let is_awaited =
            |group: &str, kind: &Name| self.awaited.contains(&(group.into(), kind.clone()));
        let mut classes = source.inventory.marked_classes();
        !self.awaited.is_empty() && classes.any(|class| is_awaited(class.group(), &class.kind))
    }
}

pub struct MarkWatch {
    client: Client,
    errors: IntCounterVec,
    own: Option<Identity>,
    watched: BTreeSet<GroupKind>,
    task: Option<AbortOnDropHandle<anyhow::Result<Infallible>>>,
    seen: watch::Sender<Arc<Seen>>,
    news: watch::Receiver<Arc<Seen>>,
}

impl MarkWatch {
    pub fn new(client: Client, errors: IntCounterVec) -> Self {
        let (seen, news) = watch::channel(Arc::default());
        Self {
            client,
            errors,
            own: None,
            watched: BTreeSet::new(),
            task: None,
            seen,
            news,
        }
    }

    pub fn seen(&mut self) -> Arc<Seen> {
        self.news.borrow_and_update().clone()
    }

    pub async fn changed(&mut self) {
        // The sender lives in `self`, so this cannot fail.
        self.news.changed().await.ok();
    }

    /// Starts anew if an inventory has a kind that is not watched yet.
    pub async fn follow(&mut self, snapshot: &Snapshot) {
        let classes = aside(|| derived::marked_classes(snapshot)).into_iter();
        let kinds = BTreeSet::from_iter(classes.map(|class| (class.group(), &class.kind)));
        if kinds.is_empty() || !snapshot.is_live(&RBAC) {
            return;
        }
        if self.own.is_none() {
            self.own = whoami(&self.client).await.ok();
        }
        let Some(own) = &self.own else {
            return;
        };
        let mut resources = Vec::from_iter(
            (kinds.into_iter()).filter_map(|(group, kind)| snapshot.catalog.by_kind(group, kind)),
        );
        resources.retain(|resource| {
            ["list", "watch"].iter().all(|verb| {
                let action = Action::resource(verb, &resource.group, &resource.plural);
                snapshot.rbac.allows(own, action).known() == Some(true)
            })
        });
        let wanted = resources
            .iter()
            .map(|own| (own.group.clone(), own.kind.clone()));
        let wanted: BTreeSet<GroupKind> = wanted.collect();
        if wanted == self.watched {
            return;
        }

        self.seen.send_modify(|seen| {
            let Seen { marks, awaited } = Arc::make_mut(seen);
            for (group, kind) in self.watched.difference(&wanted) {
                marks.replace_kind(group, kind, LiveMarks::default());
            }
            awaited.retain(|kind| wanted.contains(kind));
            awaited.extend(wanted.difference(&self.watched).cloned());
        });
        self.watched = wanted;
        let watches = resources.iter().map(|resource| {
            let label = format!("{}/metadata", qualified(&resource.plural, &resource.group));
            let kind = (resource.group.clone(), resource.kind.clone());
            Watch::new(kind, Target::metadata_of(resource), label)
        });
        let watcher = Watcher::new(
            self.client.clone(),
            Store(self.seen.clone()),
            watches.collect(),
            Heartbeat::default(),
            self.errors.clone(),
        );
        self.task = Some(AbortOnDropHandle::new(tokio::spawn(watcher.run())));
    }
}

struct Store(watch::Sender<Arc<Seen>>);

impl Sink for Store {
    type Kind = GroupKind;
    type Listed = LiveMarks;

    fn set_catalog(&self, _: Arc<Catalog>) {}

    fn collect(&self, (group, kind): &GroupKind, listed: &mut LiveMarks, key: Key, object: Value) {
        listed.set(group, kind, &key, Some(&object));
    }

    fn reset(&self, of: &GroupKind, listed: LiveMarks, _: SyncState) {
        self.0.send_modify(|seen| {
            let seen = Arc::make_mut(seen);
            seen.marks.replace_kind(&of.0, &of.1, listed);
            seen.awaited.remove(of);
        });
    }

    fn apply(&self, (group, kind): &GroupKind, key: Key, object: Option<Value>) {
        self.0.send_if_modified(|seen| {
            let marks = &mut Arc::make_mut(seen).marks;
            marks.set(group, kind, &key, object.as_ref())
        });
    }

    fn set_state(&self, _: &GroupKind, _: SyncState) {}

    fn count(&self, (group, kind): &GroupKind) -> usize {
        self.0.borrow().marks.count(group, kind)
    }
}
