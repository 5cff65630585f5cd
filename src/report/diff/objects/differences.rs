//! The fields in which two values differ.

use std::{
    collections::{BTreeSet, HashSet},
    fmt,
};

use serde_json::Value;

use crate::base::{
    json::items,
    text::{clip, some_of},
};

const MAX_VALUE_BYTES: usize = 60;
/// How much of what two long texts share is shown before the place where they part.
const LEAD_BYTES: usize = 20;

pub struct Difference<'a> {
    /// The fields that lead to it. Items have no place in a set, so none is given.
    pub path: Vec<&'a str>,
    /// Null where the field is absent.
    pub old: &'a Value,
    pub new: &'a Value,
    /// The object that holds the field afterwards.
    pub parent: &'a Value,
}

pub fn differences<'a>(old: &'a Value, new: &'a Value) -> Vec<Difference<'a>> {
    let mut found = Vec::new();
    let whole = Difference {
        path: Vec::new(),
        old,
        new,
        parent: &Value::Null,
    };
    whole.narrow_into(&mut found);
    found
}

impl<'a> Difference<'a> {
    fn narrow_into(self, found: &mut Vec<Self>) {
        match (self.old, self.new) {
            (old, new) if old == new => {}
            (Value::Object(old), Value::Object(new)) => {
                let before = found.len();
                for name in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
                    let field = Self {
                        path: [&self.path[..], &[name.as_str()]].concat(),
                        old: &self.old[name],
                        new: &self.new[name],
                        parent: self.new,
                    };
                    field.narrow_into(found);
                }
                // One has a null where the other has nothing, which in a patch removes a field.
                if found.len() == before {
                    found.push(self);
                }
            }
            _ => match (&self.removed()[..], &self.added()[..]) {
                // Each is taken for an edit of the other. Whatever they are, what is said of the
                // pairs holds of the lists.
                (removed, added) if are_pairs(removed, added) => {
                    for (&old, &new) in removed.iter().zip(added) {
                        let path = self.path.clone();
                        Self {
                            path,
                            old,
                            new,
                            ..self
                        }
                        .narrow_into(found);
                    }
                }
                _ => found.push(self),
            },
        }
    }

    pub fn field(&self) -> &'a str {
        self.path.last().copied().unwrap_or_default()
    }

    /// The items that only the old list has.
    pub fn removed(&self) -> Vec<&'a Value> {
        only_in(self.old, self.new)
    }

    pub fn added(&self) -> Vec<&'a Value> {
        only_in(self.new, self.old)
    }

    pub fn shown_path(&self) -> String {
        self.path
            .strip_prefix(&["spec"])
            .filter(|rest| !rest.is_empty())
            .unwrap_or(&self.path)
            .join(".")
    }
}

fn are_pairs(removed: &[&Value], added: &[&Value]) -> bool {
    !removed.is_empty()
        && removed.len() == added.len()
        && removed.iter().chain(added).all(|item| item.is_object())
}

fn only_in<'a>(list: &'a Value, other: &Value) -> Vec<&'a Value> {
    let others: HashSet<&Value> = items(other).iter().collect();
    items(list)
        .iter()
        .filter(|item| !others.contains(item))
        .collect()
}

/// `changes paramRef.name from strict to lax`.
impl fmt::Display for Difference<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = self.shown_path();
        let list =
            |values: Vec<&Value>| some_of(values.into_iter().map(|own| short(&text(own))), 3, ", ");
        match (self.old, self.new, list(self.removed()), list(self.added())) {
            (Value::Array(_), Value::Array(_), removed, added) => match (&*removed, &*added) {
                ("", "") => write!(f, "reorders {path}"),
                ("", _) => write!(f, "adds {added} to {path}"),
                (_, "") => write!(f, "removes {removed} from {path}"),
                _ => write!(f, "replaces {removed} with {added} in {path}"),
            },
            (Value::Null, Value::Array(_), _, added) => write!(f, "sets {path} to {added}"),
            (Value::Null, new, ..) => write!(f, "sets {path} to {}", short(&text(new))),
            (_, Value::Null, ..) => write!(f, "removes {path}"),
            (old, new, ..) => {
                let [old, new] = from_where_they_part([text(old), text(new)]);
                write!(f, "changes {path} from {old} to {new}")
            }
        }
    }
}

fn text(value: &Value) -> String {
    match value.as_str() {
        Some(text) if !text.is_empty() => text.split_whitespace().collect::<Vec<_>>().join(" "),
        _ => value.to_string(),
    }
}

fn short(text: &str) -> String {
    clip(text, MAX_VALUE_BYTES)
}

fn from_where_they_part(texts: [String; 2]) -> [String; 2] {
    let [old, new] = &texts;
    let shared = old
        .bytes()
        .zip(new.bytes())
        .take_while(|(old, new)| old == new)
        .count();
    if shared < MAX_VALUE_BYTES - LEAD_BYTES {
        return texts.map(|text| short(&text));
    }
    let start = old.floor_char_boundary(shared - LEAD_BYTES);
    texts.map(|text| format!("...{}", short(&text[start..])))
}
