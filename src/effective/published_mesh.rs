//! The mode that each workload was published with, to tell when one loses it.

use crate::{
    base::json::digest,
    crd::effective_policy::{Mesh, MeshWorkload, MtlsSummary},
};

#[derive(Debug, PartialEq)]
pub struct PublishedMesh {
    /// By the digest of each name, which is smaller. It is in that order.
    modes: Box<[(u64, MtlsSummary)]>,
    /// If the list was cut: the mode that all the rest have at least.
    rest: Option<MtlsSummary>,
    covered: usize,
}

fn key(workload: &MeshWorkload) -> u64 {
    digest(&workload.name.as_str().into())
}

impl From<&Mesh> for PublishedMesh {
    fn from(mesh: &Mesh) -> Self {
        let listed = &mesh.workloads;
        let mut modes: Box<[_]> = listed.iter().map(|own| (key(own), own.mtls)).collect();
        modes.sort_unstable();
        let last = listed.last().filter(|_| listed.len() < mesh.workload_count);
        Self {
            modes,
            rest: last.map(|workload| workload.mtls),
            covered: mesh.covered_count,
        }
    }
}

impl PublishedMesh {
    /// The workloads that are less protected than they were. Losing sight of one changes nothing.
    pub fn weakened<'a>(&self, new: &'a Mesh) -> Vec<&'a MeshWorkload> {
        // One that was not listed is either new, or was cut. Only then can fewer be covered.
        let unlisted = self.rest.filter(|_| new.covered_count < self.covered);
        let was = |workload: &MeshWorkload| {
            let position = self.modes.binary_search_by_key(&key(workload), |own| own.0);
            position.map_or(unlisted, |position| Some(self.modes[position].1))
        };
        let known = new.workloads.iter();
        known
            .filter(|workload| workload.mtls != MtlsSummary::Unknown)
            .filter(|workload| was(workload).is_some_and(|old| workload.mtls < old))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::crd::effective_policy::{DataPlane, Mode};

    const STRICT: MtlsSummary = MtlsSummary::Mode(Mode::Strict);
    const OUTSIDE: MtlsSummary = MtlsSummary::None;

    /// With so many more covered workloads that the list does not show.
    fn mesh(listed: &[(&str, MtlsSummary)], cut: usize) -> Mesh {
        let workload = |&(name, mtls): &(&str, MtlsSummary)| MeshWorkload {
            name: name.into(),
            data_plane: DataPlane::Sidecar,
            revision: None,
            tag: None,
            mtls,
            covered: mtls == STRICT,
            reason: None,
        };
        Mesh {
            workloads: listed.iter().map(workload).collect(),
            workload_count: listed.len() + cut,
            covered_count: listed.iter().filter(|own| own.1 == STRICT).count() + cut,
        }
    }

    fn weakened(old: &Mesh, new: &Mesh) -> Vec<String> {
        let weakened = PublishedMesh::from(old).weakened(new);
        weakened.iter().map(|own| own.name.to_string()).collect()
    }

    #[test]
    fn one_that_leaves_is_seen_though_another_joins() {
        let old = mesh(&[("a", OUTSIDE), ("b", STRICT)], 0);
        let new = mesh(&[("b", OUTSIDE), ("a", STRICT)], 0);
        assert_eq!(weakened(&old, &new), ["b"]);
    }

    #[test]
    fn a_new_one_has_lost_nothing_and_neither_has_one_that_is_unknown() {
        let old = mesh(&[("a", STRICT), ("gone", STRICT)], 0);
        let new = mesh(&[("a", MtlsSummary::Unknown), ("new", OUTSIDE)], 0);
        assert!(weakened(&old, &new).is_empty());
    }

    #[test]
    fn one_that_was_cut_from_the_list_is_told_from_a_new_one_by_the_count() {
        let old = mesh(&[("a", STRICT)], 5);
        assert_eq!(weakened(&old, &mesh(&[("z", OUTSIDE)], 5)), ["z"]);
        assert!(weakened(&old, &mesh(&[("z", OUTSIDE)], 6)).is_empty());
    }
}
