//! How far a local copy of a collection can be trusted.

use super::Gap;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum SyncState {
    /// Not listed yet, so nothing is known. It never counts as empty.
    #[default]
    NotFetched,
    /// Being listed again after its watch broke. The objects are the last that were seen.
    Relisting,
    Live,
    /// The cluster does not serve it, so it is known to be empty.
    Absent,
    Forbidden(Gap),
    Failed(Gap),
}

impl SyncState {
    pub const LABELS: [&str; 5] = ["syncing", "live", "absent", "forbidden", "failed"];

    pub fn label(&self) -> &'static str {
        match self {
            Self::NotFetched | Self::Relisting => "syncing",
            Self::Live => "live",
            Self::Absent => "absent",
            Self::Forbidden(_) => "forbidden",
            Self::Failed(_) => "failed",
        }
    }

    /// Whether a list is under way, which will soon end in another state.
    pub fn is_syncing(&self) -> bool {
        matches!(self, Self::NotFetched | Self::Relisting)
    }
}
