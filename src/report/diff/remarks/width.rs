//! Whether a difference makes a set of requests wider or narrower. It says neither unless that is
//! sure, since a change that is called narrower may pass a gate.

use ipnet::IpNet;
use serde_json::Value;

use crate::{
    base::json::items,
    model::kyverno::{glob, is_glob},
    report::diff::objects::Difference,
};

/// A request must fit one of the items, and with none any request fits.
const ANY_OR_ALL: &str = "apiGroups apiVersions from hosts ipBlocks kinds methods names namespaces operations paths \
    ports principals remoteIpBlocks requestPrincipals resourceNames serviceAccounts to";
/// A request must fit one of the items, and with none no request fits.
const ANY_OR_NONE: &str = "egress exceptions ingress policyRefs ruleNames rules";
/// A request must fit one of the items. What it means to have none depends on the place.
const ANY: &str = "any clusterRoles resourceRules resources roles subjects";
/// A request must fit every item.
const ALL: &str = "all celPreconditions matchConditions matchExpressions when";
/// A request must fit the field as well as its siblings.
const CONDITIONS: &str = "conditions labelSelector namespaceSelector objectSelector podSelector port preconditions selector";
/// They hold other fields, and mean nothing themselves.
const BLOCKS: &str = "ipBlock match matchConstraints matchLabels matchResources operation source";
/// A request must not fit.
const EXCLUDING: &str = "except exclude excludeResourceRules excludedNamespaces";

#[derive(Clone, Copy, PartialEq)]
pub enum Width {
    Wider,
    Narrower,
}

impl Width {
    fn reversed(self) -> Self {
        match self {
            Self::Wider => Self::Narrower,
            Self::Narrower => Self::Wider,
        }
    }
}

fn is_in(words: &str, field: &str) -> bool {
    words.split(' ').any(|word| word == field)
}

fn is_excluding(field: &str) -> bool {
    is_in(EXCLUDING, field)
        || field
            .strip_prefix("not")
            .is_some_and(|rest| rest.starts_with(char::is_uppercase))
}

/// `path` is the part of the difference's own that describes requests.
pub fn of(difference: &Difference<'_>, path: &[&str]) -> Option<Width> {
    let (&field, above) = path.split_last()?;
    let is_transparent = |field: &&str| {
        [ANY_OR_ALL, ANY_OR_NONE, ANY, ALL, BLOCKS]
            .iter()
            .any(|words| is_in(words, field))
            || field.ends_with("elector")
            || is_excluding(field)
    };
    if !above.iter().all(is_transparent) {
        return None;
    }
    let width = of_field(difference, field, above)?;
    let exclusions = path.iter().filter(|field| is_excluding(field)).count();
    Some(if exclusions % 2 == 1 {
        width.reversed()
    } else {
        width
    })
}

fn of_field(difference: &Difference<'_>, field: &str, above: &[&str]) -> Option<Width> {
    let Difference {
        old, new, parent, ..
    } = *difference;
    let as_condition = match (old, new) {
        (Value::Null, _) => Some(Width::Narrower),
        (_, Value::Null) => Some(Width::Wider),
        _ => None,
    };
    let is_peer = matches!(above.last(), Some(&"from" | &"to"));
    match field {
        _ if above.last() == Some(&"matchLabels") => as_condition,
        // Without one, a peer is in the policy's own namespace.
        "namespaceSelector" if is_peer => match (old, new) {
            (Value::Null, Value::Object(all)) if all.is_empty() => Some(Width::Wider),
            (Value::Object(all), Value::Null) if all.is_empty() => Some(Width::Narrower),
            _ => None,
        },
        "cidr" => {
            let [old, new] = [old, new].map(|own| own.as_str()?.parse::<IpNet>().ok());
            let (old, new) = (old?, new?);
            direction(new.contains(&old), old.contains(&new))
        }
        "values" if as_condition.is_none() => match parent["operator"].as_str() {
            Some("NotIn") => alternatives(difference).map(Width::reversed),
            _ => alternatives(difference),
        },
        "matchLabels" => as_condition,
        _ if is_in(CONDITIONS, field) => as_condition,
        _ if is_in(ALL, field) => direction(
            difference.added().is_empty(),
            difference.removed().is_empty(),
        ),
        _ if is_in(ANY_OR_ALL, field) => as_condition.or_else(|| alternatives(difference)),
        _ if is_in(ANY_OR_NONE, field) || is_excluding(field) => as_condition
            .map(Width::reversed)
            .or_else(|| alternatives(difference)),
        _ if is_in(ANY, field) && as_condition.is_none() => alternatives(difference),
        _ => None,
    }
}

fn direction(is_wider: bool, is_narrower: bool) -> Option<Width> {
    match (is_wider, is_narrower) {
        (true, false) => Some(Width::Wider),
        (false, true) => Some(Width::Narrower),
        _ => None,
    }
}

fn alternatives(difference: &Difference<'_>) -> Option<Width> {
    let covers = |list: &Value, others: Vec<&Value>| {
        let patterns: Vec<&str> = items(list)
            .iter()
            .filter_map(Value::as_str)
            .filter(|own| is_glob(own))
            .collect();
        // In admission `*` leaves out subresources, and elsewhere no pattern is sure to cover another.
        let is_covered = |text: &str| {
            patterns
                .iter()
                .any(|own| glob(own, text) && (*own == "*" || !is_glob(text)))
        };
        let is_plain = |text: &&str| {
            !(difference.field() == "resources" || difference.field() == "kinds")
                || !text.contains('/')
        };
        others
            .iter()
            .all(|other| other.as_str().filter(is_plain).is_some_and(is_covered))
    };
    let Difference { old, new, .. } = *difference;
    if !old.is_array() || !new.is_array() {
        return None;
    }
    let is_narrower = covers(old, difference.added());
    // Whatever else it does, an item that nothing covered lets more through.
    let gains_plain = difference.removed().is_empty() || covers(new, difference.removed());
    direction(gains_plain, is_narrower)
}
