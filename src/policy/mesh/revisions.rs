//! Which istiod serves a namespace or a pod. A label may name a revision, or a tag that stands for
//! one.

use super::{
    INJECTORS, MESH_CONFIG, PEER_AUTHENTICATIONS, attached::attachments, config_map, root_namespace,
};
use crate::{
    base::{Gap, Labels, Name},
    model::{core::Namespace, istio::REVISION_LABEL},
    snapshot::{Input, Place, Snapshot},
};

pub const INJECTION_LABEL: &str = "istio-injection";
const DEFAULT: &str = "default";

#[derive(Clone, Debug, PartialEq)]
pub struct Revision {
    pub name: Name,
    /// The tag by which it was asked for.
    pub tag: Option<Name>,
}

/// Without the injectors, every label is taken to name a revision.
pub fn input() -> Input {
    Input::new(Place::Anywhere, [INJECTORS.kind()]).unless_forbidden()
}

impl Revision {
    /// A pod's own label counts only in a namespace that has neither of Istio's.
    pub fn of(snapshot: &Snapshot, namespace: &Namespace, pod: Option<&Labels>) -> Self {
        Self::called(snapshot, asked_for(namespace, pod).unwrap_or(DEFAULT))
    }

    pub fn called(snapshot: &Snapshot, label: &str) -> Self {
        let is_read = snapshot.refusals([INJECTORS.kind()]).is_empty();
        let mut injectors = snapshot.all(&INJECTORS).map(|(_, injector)| injector);
        match injectors.find(|injector| is_read && injector.tag.as_deref() == Some(label)) {
            Some(injector) => Self {
                name: injector.revision.clone(),
                tag: injector.tag.clone(),
            },
            None if label == DEFAULT => Self {
                name: snapshot.settings.revision.clone(),
                tag: None,
            },
            None => Self {
                name: label.into(),
                tag: None,
            },
        }
    }

    /// Says so if the mesh configuration that was used is not this revision's.
    pub fn note(&self, snapshot: &Snapshot) -> Option<String> {
        let read = config_map(&snapshot.settings);
        if self.name != *snapshot.settings.config_revision() {
            return Some(format!(
                "The mesh configuration of revision {} was not read, so it is taken to be as in {read}.",
                self.name
            ));
        }
        let is_missing = snapshot.catalog.is_live() && snapshot.count(MESH_CONFIG.kind()) == 0;
        is_missing.then(|| {
            format!(
                "ConfigMap {read} was not found, so Istio is taken to have its default settings."
            )
        })
    }
}

/// Why it cannot be told whether a policy that is for one revision counts in the namespace.
pub fn unread_tags(snapshot: &Snapshot, namespace: &str) -> Option<Gap> {
    let gap = snapshot.refusals([INJECTORS.kind()]).pop_first()?;
    let has_labelled = |namespace| {
        let mut of_mtls = snapshot.within(&PEER_AUTHENTICATIONS, namespace);
        of_mtls.any(|(_, own)| own.revision.is_some())
            || attachments(snapshot, namespace).any(|own| own.revision.is_some())
    };
    [namespace, root_namespace(snapshot)]
        .into_iter()
        .any(has_labelled)
        .then_some(gap)
}

fn asked_for<'a>(namespace: &'a Namespace, pod: Option<&'a Labels>) -> Option<&'a str> {
    if namespace.labels.contains_key(INJECTION_LABEL) {
        return None;
    }
    let own = namespace.labels.get(REVISION_LABEL);
    own.or_else(|| pod?.get(REVISION_LABEL)).map(String::as_str)
}

/// Whether the label names a revision that is gone, as after an upgrade. Files may lack an injector
/// that the cluster has.
pub fn is_gone(snapshot: &Snapshot, namespace: &Namespace, pod: &Labels) -> bool {
    let Some(label) = asked_for(namespace, Some(pod)).filter(|label| *label != DEFAULT) else {
        return false;
    };
    let mut injectors = snapshot.all(&INJECTORS).map(|(_, own)| own).peekable();
    snapshot.catalog.is_live()
        && snapshot.is_live(&[INJECTORS.kind()])
        && injectors.peek().is_some()
        && injectors.all(|own| own.revision != label && own.tag.as_deref() != Some(label))
}
