//! Labels and their selectors.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use foldhash::HashMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::SelectorExt;
use serde::Deserialize;

use super::text::join;

pub type Labels = BTreeMap<String, String>;

/// A key, and the values of which it must have one.
pub type Requirement<'a> = (&'a str, Vec<&'a str>);

pub fn requirements(match_labels: &Labels) -> Vec<Requirement<'_>> {
    let labels = match_labels.iter();
    labels
        .map(|(key, value)| (&**key, vec![&**value]))
        .collect()
}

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
pub struct Selector {
    parsed: kube::core::Selector,
    /// Its `matchLabels` and `In` expressions, which kube does not show.
    required: Vec<(String, Vec<String>)>,
    /// The keys of its other expressions.
    tested: Vec<String>,
}

impl Eq for Selector {}

impl Selector {
    pub fn matches(&self, labels: &Labels) -> bool {
        self.parsed.matches(labels)
    }

    pub fn selects_all(&self) -> bool {
        self.parsed.selects_all()
    }

    /// The labels that it looks at.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        let required = self.required.iter().map(|(key, _)| key);
        required.chain(&self.tested).map(String::as_str)
    }

    /// What anything that it selects must meet. It may ask for more.
    pub fn requirements(&self) -> Vec<Requirement<'_>> {
        let required = self.required.iter();
        required
            .map(|(key, values)| (&**key, values.iter().map(String::as_str).collect()))
            .collect()
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.parsed.fmt(f)
    }
}

impl TryFrom<LabelSelector> for Selector {
    type Error = kube::core::ParseExpressionError;

    fn try_from(selector: LabelSelector) -> Result<Self, Self::Error> {
        let parsed = selector.clone().try_into()?;
        let labels = selector.match_labels.into_iter().flatten();
        let expressions = selector.match_expressions.into_iter().flatten();
        let (among, others): (Vec<_>, Vec<_>) =
            expressions.partition(|expression| expression.operator == "In");
        let among = among
            .into_iter()
            .map(|expression| (expression.key, expression.values.unwrap_or_default()));
        let required = labels.map(|(key, value)| (key, vec![value])).chain(among);
        Ok(Self {
            parsed,
            required: required.collect(),
            tested: others.into_iter().map(|other| other.key).collect(),
        })
    }
}

/// Finds the selectors that may select some labels, without trying them all. Each is filed under its
/// rarest requirement.
#[derive(Default)]
pub struct SelectorIndex {
    by_label: HashMap<String, HashMap<String, Vec<usize>>>,
    /// Those that require no label.
    unfiled: Vec<usize>,
}

impl SelectorIndex {
    pub fn new<'a>(selectors: impl IntoIterator<Item = Vec<Requirement<'a>>>) -> Self {
        let selectors: Vec<_> = selectors.into_iter().collect();
        let mut uses: HashMap<(&str, &str), usize> = HashMap::default();
        for (key, values) in selectors.iter().flatten() {
            for value in values {
                *uses.entry((key, value)).or_default() += 1;
            }
        }
        let commonness = |(key, values): &&Requirement<'a>| -> usize {
            values.iter().map(|value| uses[&(*key, *value)]).sum()
        };

        let mut index = Self::default();
        for (position, requirements) in selectors.iter().enumerate() {
            let Some((key, values)) = requirements.iter().min_by_key(commonness) else {
                index.unfiled.push(position);
                continue;
            };
            let by_value = index.by_label.entry((*key).into()).or_default();
            for &value in values {
                by_value.entry(value.into()).or_default().push(position);
            }
        }
        index
    }

    /// Their positions, in order. Each must still be tried.
    pub fn candidates(&self, labels: &Labels) -> Vec<usize> {
        let filed = labels
            .iter()
            .filter_map(|(key, value)| self.by_label.get(key)?.get(value));
        let mut positions: Vec<usize> = filed.flatten().chain(&self.unfiled).copied().collect();
        positions.sort_unstable();
        positions.dedup();
        positions
    }
}

/// The other way round: finds the sets of labels that a selector may select.
#[derive(Default)]
pub struct LabelIndex {
    by_label: HashMap<String, HashMap<String, Vec<usize>>>,
    count: usize,
}

impl LabelIndex {
    pub fn new<'a>(sets: impl IntoIterator<Item = &'a Labels>) -> Self {
        let mut index = Self::default();
        sets.into_iter().for_each(|labels| index.push(labels));
        index
    }

    pub fn push(&mut self, labels: &Labels) {
        for (key, value) in labels {
            let by_value = self.by_label.entry(key.clone()).or_default();
            by_value.entry(value.clone()).or_default().push(self.count);
        }
        self.count += 1;
    }

    /// The positions of those that meet the rarest requirement. Each must still be tried.
    pub fn candidates<'a>(
        &'a self,
        requirements: &[Requirement<'_>],
    ) -> Box<dyn Iterator<Item = usize> + 'a> {
        let meeting = |(key, values): &Requirement<'_>| -> Vec<&Vec<usize>> {
            let values = BTreeSet::from_iter(values).into_iter();
            values
                .filter_map(|value| self.by_label.get(*key)?.get(*value))
                .collect()
        };
        let size = |lists: &Vec<&Vec<usize>>| lists.iter().map(|list| list.len()).sum::<usize>();
        match requirements.iter().map(meeting).min_by_key(size) {
            Some(lists) => Box::new(lists.into_iter().flatten().copied()),
            None => Box::new(0..self.count),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_index_leaves_out_only_selectors_that_cannot_match() {
        let team = |operator, values| json!({"matchExpressions": [{"key": "team", "operator": operator, "values": values}]});
        let selectors: Vec<Selector> = serde_json::from_value(json!([
            {"matchLabels": {"env": "prod", "team": "a"}},
            {"matchLabels": {"env": "prod", "team": "b"}},
            {"matchLabels": {"env": "prod", "team": "c"}},
            team("In", ["a", "d"]),
            team("NotIn", ["b", "c"]),
            {},
        ]))
        .unwrap();
        let index = SelectorIndex::new(selectors.iter().map(Selector::requirements));
        let labels = serde_json::from_value(json!({"env": "prod", "team": "a"})).unwrap();
        assert_eq!(index.candidates(&labels), [0, 3, 4, 5]);
    }
}
