//! Which PolicyExceptions count.

use super::{CEL_EXCEPTIONS, CONTROLLER, EXCEPTIONS};
use crate::{
    base::Key,
    policy::admission::Coverage,
    snapshot::{Input, Inputs, Kind, Place, Snapshot},
};

const ANYWHERE: &str = "*";

/// The namespace whose exceptions of this kind count, which may be [`ANYWHERE`], or empty for none.
/// Without sight of Kyverno's flags every exception is taken to count, so that enforcement is never
/// overstated.
fn honoured_namespace(snapshot: &Snapshot, kind: Kind) -> &str {
    let Some(controller) = snapshot.only(&CONTROLLER) else {
        return ANYWHERE;
    };
    match controller.exception_namespace.as_deref() {
        // Only the older kind needs to be given a namespace.
        Some("") if kind == CEL_EXCEPTIONS.kind() => ANYWHERE,
        flag => flag.unwrap_or_default(),
    }
}

pub fn is_honoured(snapshot: &Snapshot, kind: Kind, exception: &Key) -> bool {
    [ANYWHERE, &exception.namespace].contains(&honoured_namespace(snapshot, kind))
}

/// The same, of a list that is in order of its keys.
pub fn honoured_among<'a, T>(
    snapshot: &Snapshot,
    kind: Kind,
    sorted: &'a [(Key, T)],
) -> &'a [(Key, T)] {
    let namespace = honoured_namespace(snapshot, kind);
    if namespace == ANYWHERE {
        return sorted;
    }
    let start = sorted.partition_point(|(key, _)| key.namespace.as_str() < namespace);
    let end = sorted.partition_point(|(key, _)| key.namespace.as_str() <= namespace);
    &sorted[start..end]
}

/// An exception that counts reaches wherever its match says.
pub(super) fn honoured_inputs() -> Inputs {
    let older = where_honoured(
        |snapshot| honoured_namespace(snapshot, EXCEPTIONS.kind()),
        |place| Input::reaching(place, &EXCEPTIONS),
    );
    let newer = where_honoured(
        |snapshot| honoured_namespace(snapshot, CEL_EXCEPTIONS.kind()),
        |place| Input::new(place, [CEL_EXCEPTIONS.kind()]),
    );
    older.and(newer)
}

fn where_honoured(namespace: fn(&Snapshot) -> &str, read: fn(Place) -> Input) -> Inputs {
    Inputs::from([
        read(Place::Anywhere).when(move |snapshot, _| namespace(snapshot) == ANYWHERE),
        read(Place::Root(namespace)).when(move |snapshot, _| namespace(snapshot) != ANYWHERE),
    ])
}

/// What is left once the exception has taken its share.
pub(super) fn cut(coverage: Coverage, exception: &Key, share: &Coverage) -> Coverage {
    coverage.minus(share, || {
        format!("PolicyException {exception} exempts requests").into()
    })
}
