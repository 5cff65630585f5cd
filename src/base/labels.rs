//! Labels and their selectors.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::SelectorExt;
use serde::Deserialize;

use super::text::join;

pub type Labels = BTreeMap<String, String>;

/// Whether `labels` has every one of `match_labels`.
pub fn selects(match_labels: &Labels, labels: &Labels) -> bool {
    match_labels
        .iter()
        .all(|(key, value)| labels.get(key) == Some(value))
}

/// `app=web,tier=front`.
pub fn show_labels(labels: &Labels) -> String {
    join(
        labels.iter().map(|(key, value)| format!("{key}={value}")),
        ",",
    )
}

/// A parsed label selector. The default one selects everything.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "LabelSelector")]
pub struct Selector(kube::core::Selector);

impl Selector {
    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.matches(labels)
    }

    pub fn selects_all(&self) -> bool {
        self.0.selects_all()
    }
}

impl TryFrom<LabelSelector> for Selector {
    type Error = kube::core::ParseExpressionError;

    fn try_from(selector: LabelSelector) -> Result<Self, Self::Error> {
        selector.try_into().map(Self)
    }
}
