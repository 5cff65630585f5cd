//! Kubernetes' list and set functions, and what two-variable comprehensions are built from.

use std::{cmp::Ordering, collections::HashMap, sync::Arc};

use ::cel::{
    Value::{self, List},
    objects::Map,
};

use super::{Called, Function};
use crate::cel::meter::{charge, error};

pub const FUNCTIONS: &[(&str, Function)] = &[
    ("isSorted", |args| {
        let [List(items)] = args else { return None };
        let orders: Option<Vec<Ordering>> = items.windows(2).map(|pair| pair[0].partial_cmp(&pair[1])).collect();
        Some(Ok(orders?.iter().all(|order| order.is_le()).into()))
    }),
    ("sum", |args| {
        let [List(items)] = args else { return None };
        let addable =
            |item: &Value| matches!(item, Value::Int(_) | Value::UInt(_) | Value::Float(_) | Value::Duration(_));
        let Some((first, rest)) = items.split_first() else { return Some(Ok(Value::Int(0))) };
        items.iter().all(addable).then(|| rest.iter().try_fold(first.clone(), |sum, item| sum + item.clone()))
    }),
    ("min", |args| extreme(args, Ordering::Less)),
    ("max", |args| extreme(args, Ordering::Greater)),
    ("sets.contains", |args| sets(args, contains)),
    ("sets.equivalent", |args| sets(args, |one, other| contains(one, other) && contains(other, one))),
    ("sets.intersects", |args| sets(args, |one, other| other.iter().any(|item| one.contains(item)))),
    ("@pairs", |args| {
        let pairs: Vec<Vec<Value>> = match args {
            [List(items)] => {
                (0..).zip(items.iter()).map(|(index, item)| vec![Value::Int(index), item.clone()]).collect()
            }
            [Value::Map(map)] => map.map.iter().map(|(key, item)| vec![key.into(), item.clone()]).collect(),
            _ => return None,
        };
        Some(Ok(pairs.into()))
    }),
    ("@merge", |args| {
        let [List(maps)] = args else { return None };
        let mut merged = HashMap::new();
        for map in maps.iter() {
            let Value::Map(map) = map else { return None };
            if map.map.iter().any(|(key, item)| merged.insert(key.clone(), item.clone()).is_some()) {
                return Some(Err(error("insert failed: the key already exists")));
            }
        }
        Some(Ok(Value::Map(Map { map: Arc::new(merged) })))
    }),
];

pub fn index_of(args: &[Value]) -> Called {
    let [List(items), wanted] = args else { return None };
    Some(Ok(position(items.iter().position(|item| item == wanted))))
}

pub fn last_index_of(args: &[Value]) -> Called {
    let [List(items), wanted] = args else { return None };
    Some(Ok(position(items.iter().rposition(|item| item == wanted))))
}

fn position(index: Option<usize>) -> Value {
    Value::Int(index.map_or(-1, |index| index as i64))
}

fn extreme(args: &[Value], wanted: Ordering) -> Called {
    let [List(items)] = args else { return None };
    let Some(first) = items.first() else { return Some(Err(error("min or max called on an empty list"))) };
    let best =
        items.iter().try_fold(first, |best, item| Some(if item.partial_cmp(best)? == wanted { item } else { best }));
    Some(Ok(best?.clone()))
}

fn contains(set: &[Value], subset: &[Value]) -> bool {
    subset.iter().all(|item| set.contains(item))
}

fn sets(args: &[Value], test: impl Fn(&[Value], &[Value]) -> bool) -> Called {
    let [List(one), List(other)] = args else { return None };
    let comparisons = 2 * one.len() as u64 * other.len() as u64;
    Some(charge(0, comparisons, comparisons * 64).map(|()| test(one, other).into()))
}
