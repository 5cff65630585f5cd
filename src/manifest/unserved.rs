//! Manifests that are meant to be of a kind that we know, but that no server would take.

use crate::{
    base::{split_api_version, text::nearest},
    catalog::{Catalog, Resource},
};

/// What was meant, and what is wrong.
pub struct Slip<'a> {
    pub meant: &'a Resource,
    pub cause: String,
}

/// The first catalog that has the kind says which versions there are.
pub fn slip<'a>(api_version: &str, kind: &str, catalogs: [&'a Catalog; 2]) -> Option<Slip<'a>> {
    let (group, version) = split_api_version(api_version);
    if let Some(meant) = catalogs.iter().find_map(|own| own.by_kind(group, kind)) {
        return (!meant.serves(version)).then(|| Slip {
            cause: format!(
                "apiVersion: {kind} is not served as {api_version}; write {}",
                meant.api_version()
            ),
            meant,
        });
    }
    // Its kinds are for Kyverno's CLI, and share their names with those for a cluster.
    if group == "json.kyverno.io" {
        return None;
    }
    let [_, known] = catalogs;
    let namesakes = known.resources.iter().filter(|own| own.kind == kind);
    if let Some(meant) = namesakes
        .filter(|own| is_slip_for(group, &own.group))
        // A group with no dot can only be meant for one of Kubernetes' own, which come first.
        .min_by_key(|own| {
            group
                .contains('.')
                .then(|| strsim::osa_distance(group, &own.group))
        })
    {
        let cause = format!(
            "apiVersion: there is no {kind} in {api_version}; did you mean {}?",
            meant.api_version()
        );
        return Some(Slip { meant, cause });
    }
    let siblings = known.resources.iter().filter(|own| own.group == group);
    let meant = known.by_kind(group, nearest(kind, siblings.map(|own| own.kind.as_str()))?)?;
    let cause = format!("kind: there is no {kind}; did you mean {}?", meant.kind);
    Some(Slip { meant, cause })
}

/// Other projects have a Role, a Service or a Policy of their own, so a namesake is no slip by
/// itself.
pub fn is_slip_for(written: &str, real: &str) -> bool {
    fn ends(group: &str) -> [Vec<&str>; 2] {
        [
            group.split('.').take(2).collect(),
            group.rsplit('.').take(2).collect(),
        ]
    }
    let ([written_start, written_end], [real_start, real_end]) = (ends(written), ends(real));
    // A CRD's group must have a dot.
    !written.contains('.')
        || written_start == real_start
        || written_end == real_end
        || (real.contains('.') && nearest(written, [real]).is_some())
}
