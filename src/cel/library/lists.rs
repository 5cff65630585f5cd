//! Kubernetes' list and set functions, and what two-variable comprehensions are built from.

use std::{cmp::Ordering, collections::HashMap, sync::Arc};

use ::cel::{
    Value::{self, List},
    objects::{Map, OptionalValue},
};

use super::{Called, Function, get, optional};
use crate::cel::meter::{charge, error, give_up};

pub const FUNCTIONS: &[(&str, Function)] = &[
    ("isSorted", is_sorted),
    ("sum", sum),
    ("@sumOfSome", sum_of_some),
    ("optional.unwrap", unwrap),
    ("unwrapOpt", unwrap),
    ("first", |args| end(args, <[Value]>::first)),
    ("last", |args| end(args, <[Value]>::last)),
    ("min", |args| extreme(args, Ordering::Less)),
    ("max", |args| extreme(args, Ordering::Greater)),
    ("sets.contains", |args| sets(args, contains)),
    ("sets.equivalent", |args| sets(args, equivalent)),
    ("sets.intersects", |args| sets(args, intersects)),
    ("@pairs", pairs),
    ("@merge", merge),
];

fn is_sorted(args: &[Value]) -> Called {
    let [List(items)] = args else { return None };
    if items.iter().any(|item| {
        matches!(
            item,
            List(_) | Value::Map(_) | Value::Null | Value::Opaque(_)
        )
    }) {
        return None;
    }
    // The server passes over a pair of different types.
    Some(Ok(items
        .is_sorted_by(|one, next| one.partial_cmp(next) != Some(Ordering::Greater))
        .into()))
}

fn unwrap(args: &[Value]) -> Called {
    let [List(items)] = args else { return None };
    let optionals: Vec<&OptionalValue> = items.iter().map(get).collect::<Option<_>>()?;
    let values: Vec<Value> = optionals
        .iter()
        .filter_map(|own| own.value().cloned())
        .collect();
    Some(Ok(values.into()))
}

/// For a list that need not be of ints, so that the zero of its type is not known.
fn sum_of_some(args: &[Value]) -> Called {
    match args {
        [List(items)] if items.is_empty() => Some(Err(give_up("the sum of an empty list"))),
        _ => sum(args),
    }
}

fn end(args: &[Value], pick: fn(&[Value]) -> Option<&Value>) -> Called {
    let [List(items)] = args else { return None };
    Some(Ok(optional(pick(items).cloned())))
}

fn sum(args: &[Value]) -> Called {
    let [List(items)] = args else { return None };
    if !items.iter().all(is_addable) {
        return None;
    }
    let Some((first, rest)) = items.split_first() else {
        return Some(Ok(Value::Int(0)));
    };
    Some(
        rest.iter()
            .try_fold(first.clone(), |sum, item| sum + item.clone()),
    )
}

fn is_addable(item: &Value) -> bool {
    matches!(
        item,
        Value::Int(_) | Value::UInt(_) | Value::Float(_) | Value::Duration(_)
    )
}

/// `[index, item]` for each item of a list, or `[key, value]` for each entry of a map.
fn pairs(args: &[Value]) -> Called {
    let pairs: Vec<Vec<Value>> = match args {
        [List(items)] => (0..)
            .zip(items.iter())
            .map(|(index, item)| vec![Value::Int(index), item.clone()])
            .collect(),
        [Value::Map(map)] => map
            .map
            .iter()
            .map(|(key, item)| vec![key.into(), item.clone()])
            .collect(),
        _ => return None,
    };
    Some(Ok(pairs.into()))
}

/// Joins a list of maps that share no key.
fn merge(args: &[Value]) -> Called {
    let [List(maps)] = args else { return None };
    let mut merged = HashMap::new();
    for map in maps.iter() {
        let Value::Map(map) = map else { return None };
        for (key, item) in map.map.iter() {
            if merged.insert(key.clone(), item.clone()).is_some() {
                return Some(Err(error("insert failed: the key already exists")));
            }
        }
    }
    Some(Ok(Value::Map(Map {
        map: Arc::new(merged),
    })))
}

pub fn index_of(args: &[Value]) -> Called {
    let [List(items), wanted] = args else {
        return None;
    };
    Some(Ok(position(items.iter().position(|item| item == wanted))))
}

pub fn last_index_of(args: &[Value]) -> Called {
    let [List(items), wanted] = args else {
        return None;
    };
    Some(Ok(position(items.iter().rposition(|item| item == wanted))))
}

fn position(index: Option<usize>) -> Value {
    Value::Int(index.map_or(-1, |index| index as i64))
}

fn extreme(args: &[Value], wanted: Ordering) -> Called {
    let [List(items)] = args else { return None };
    let Some(mut best) = items.first() else {
        return Some(Err(error("min or max called on an empty list")));
    };
    for item in items.iter() {
        if item.partial_cmp(best)? == wanted {
            best = item;
        }
    }
    Some(Ok(best.clone()))
}

fn equivalent(one: &[Value], other: &[Value]) -> bool {
    contains(one, other) && contains(other, one)
}

fn intersects(one: &[Value], other: &[Value]) -> bool {
    other.iter().any(|item| one.contains(item))
}

fn contains(set: &[Value], subset: &[Value]) -> bool {
    subset.iter().all(|item| set.contains(item))
}

fn sets(args: &[Value], test: impl Fn(&[Value], &[Value]) -> bool) -> Called {
    let [List(one), List(other)] = args else {
        return None;
    };
    let comparisons = 2 * one.len() as u64 * other.len() as u64;
    Some(charge(comparisons, comparisons * 64).map(|()| test(one, other).into()))
}
