//! Objects that we do not evaluate: other engines' policies, installers, and the rest.

use serde_json::Value;

use super::{NOT_WORKED_OUT, Remark, Surroundings, exposure, marks};
use crate::{
    catalog::is_definition,
    policy::executor::derived::Rendered,
    report::diff::{
        Risk,
        objects::{Edit, Family, Id, body, differences},
    },
};

/// Two dumps of one object differ in their versions and their status, and a stored object has
/// defaults that its manifest lacks.
pub fn is_really_changed(edit: Edit<'_>) -> bool {
    let (Some(old), Some(new)) = (edit.old, edit.new) else {
        return true;
    };
    let is_stored = !old["metadata"]["uid"].is_null();
    let bodies = [old, new].map(body);
    let changed = differences(&bodies[0], &bodies[1]);
    marks::Marks::of(old) != marks::Marks::of(new)
        || changed.iter().any(|own| !(is_stored && own.new.is_null()))
}

pub fn recognised(forms: [Option<Value>; 2]) -> Vec<Remark> {
    let texts = match &forms {
        [Some(old), Some(new)] => differences(old, new)
            .iter()
            .map(ToString::to_string)
            .collect(),
        [None, _] => vec![format!("is new, and {NOT_WORKED_OUT}")],
        [_, None] => vec![NOT_WORKED_OUT.into()],
    };
    texts
        .into_iter()
        .map(|text| Remark::new(Risk::Unknown, text))
        .collect()
}

/// Only the fields are named, since a chart's values may hold passwords.
pub fn installer(edit: Edit<'_>, forms: [Option<Value>; 2]) -> Vec<Remark> {
    const ROUTINE: [&str; 10] = [
        "image",
        "images",
        "imageTag",
        "interval",
        "limits",
        "replicaCount",
        "replicas",
        "requests",
        "retryInterval",
        "timeout",
    ];
    /// What these change shows in the objects that are rendered, or in the verdict on the sync.
    const RENDERED: [&str; 15] = [
        "components",
        "deletionPolicy",
        "directory",
        "force",
        "healthChecks",
        "namePrefix",
        "nameSuffix",
        "patches",
        "path",
        "prune",
        "serviceAccountName",
        "substitute",
        "syncOptions",
        "targetNamespace",
        "wait",
    ];
    let is_whole =
        |source| Rendered::of(source).is_ok_and(|own| own.is_some_and(|own| own.is_whole()));
    let is_rendered = edit.versions().all(is_whole);
    let is_told =
        |field: &&str| ROUTINE.contains(field) || (is_rendered && RENDERED.contains(field));
    let text = match &forms {
        [None, _] | [_, None] if is_rendered => return Vec::new(),
        [Some(old), Some(new)] => {
            let mut changed = differences(old, new);
            changed.retain(|own| !own.path.iter().any(is_told));
            let Some(first) = changed.first() else {
                return Vec::new();
            };
            format!(
                "changes {}, and what it installs is not read",
                first.shown_path()
            )
        }
        [None, _] => "is new, and what it installs is not read".into(),
        [_, None] => "may remove what it installed, which is not read".into(),
    };
    vec![Remark::new(Risk::Unknown, text)]
}

pub fn remarks(edit: Edit<'_>, around: &Surroundings<'_>) -> Vec<Remark> {
    let Edit { id, old, new } = edit;
    match (old, new) {
        (Some(old), None) if defines_policy(old) => {
            vec![Remark::new(
                Risk::Weakens,
                "deletes every policy of its kind",
            )]
        }
        (None, Some(new)) if is_token(id, new) => {
            vec![Remark::new(
                Risk::Weakens,
                "holds a service account's token that never expires",
            )]
        }
        (_, Some(new)) => {
            let mut remarks = marks::of_object(id, old, new, around);
            remarks.extend(exposure::remarks(edit));
            remarks
        }
        (_, None) => Vec::new(),
    }
}

pub fn is_token(id: &Id, object: &Value) -> bool {
    id.is("", "Secret") && object["type"] == "kubernetes.io/service-account-token"
}

fn defines_policy(object: &Value) -> bool {
    let [group, kind] = [&object["spec"]["group"], &object["spec"]["names"]["kind"]];
    let family = Family::of(
        group.as_str().unwrap_or_default(),
        kind.as_str().unwrap_or_default(),
    );
    is_definition(object) && Family::POLICIES.contains(&family)
}
