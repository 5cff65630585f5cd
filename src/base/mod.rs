//! What every layer shares. Nothing here knows of any policy.

mod aside;
mod changes;
pub mod json;
mod key;
mod labels;
mod memo;
pub mod names;
#[cfg(feature = "cli")]
mod pattern;
pub mod rate;
mod sync;
pub mod text;
mod truth;

pub use aside::aside;
pub use changes::{Change, changes};
pub use json::{Read, field};
pub use key::{Key, Name, split_api_version};
pub use labels::{
    LabelIndex, Labels, Requirement, Selector, SelectorIndex, requirements, selects, show_labels,
};
pub use memo::Memo;
#[cfg(feature = "cli")]
pub use pattern::pattern;
pub use sync::SyncState;
pub use truth::{Gap, Gaps, Truth};
