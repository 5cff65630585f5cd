//! Fields of which we do not know the value, or even whether they are set. An expression that turns
//! on one gives "could not tell".

use ::cel::{
    ExecutionError,
    common::{
        types::{CelList, CelMap, CelOptional, CelString},
        value::Val,
    },
};
use serde_json::Value;

use super::meter::{METER, give_up};

/// Under this key an object lists its unknown fields, each with the reason. No real key has a NUL.
pub(super) const KEY: &str = "\0unknown";

/// Stands for every field that an object lacks.
const ABSENT: &str = "\0absent";

/// Of the fields that the object lacks, any may be set.
pub fn mark_absent(object: &mut Value, why: &str) {
    mark(object, ABSENT, why);
}

/// If the object has the field, it is known to be set, but not to what.
pub fn mark(object: &mut Value, field: &str, why: &str) {
    if object.is_object() {
        object[KEY][field] = why.into();
    }
}

fn listed<'a>(value: &'a dyn Val) -> Option<&'a CelMap<'a>> {
    if !METER.with_borrow(|meter| meter.has_unknowns) {
        return None;
    }
    let mut fields = value.downcast_ref::<CelMap<'_>>()?.inner().iter();
    let (_, listed) = fields.find(|(key, _)| text(key.inner()) == Some(KEY))?;
    listed.downcast_ref()
}

fn text(value: &dyn Val) -> Option<&str> {
    value.downcast_ref::<CelString<'_>>().map(CelString::inner)
}

fn stop_at(object: &dyn Val, is_meant: impl Fn(&str) -> bool) -> Result<(), ExecutionError> {
    let fields = listed(object).into_iter().flat_map(CelMap::inner);
    let meant = fields.filter(|(field, _)| text(field.inner()).is_some_and(&is_meant));
    match meant.filter_map(|(_, why)| text(why.as_ref())).min() {
        Some(why) => Err(give_up(why)),
        None => Ok(()),
    }
}

/// Before a field is taken to be absent.
pub(super) fn check_absence(object: &dyn Val, field: &dyn Val) -> Result<(), ExecutionError> {
    stop_at(object, |own| own == ABSENT || text(field) == Some(own))
}

/// Before a field is read.
pub(super) fn check_field(object: &dyn Val, field: &dyn Val) -> Result<(), ExecutionError> {
    stop_at(object, |own| text(field) == Some(own))
}

/// Before the fields are counted or looped over.
pub(super) fn check_keys(object: &dyn Val) -> Result<(), ExecutionError> {
    stop_at(object, |_| true)
}

/// Before the value is compared or printed.
pub(super) fn check_whole(value: &dyn Val) -> Result<(), ExecutionError> {
    if !METER.with_borrow(|meter| meter.has_unknowns) {
        return Ok(());
    }
    check_keys(value)?;
    if let Some(map) = value.downcast_ref::<CelMap<'_>>() {
        map.inner()
            .values()
            .try_for_each(|own| check_whole(own.as_ref()))
    } else if let Some(list) = value.downcast_ref::<CelList<'_>>() {
        list.inner()
            .iter()
            .try_for_each(|own| check_whole(own.as_ref()))
    } else {
        let optional = value.downcast_ref::<CelOptional<'_>>();
        optional
            .and_then(CelOptional::option)
            .map_or(Ok(()), check_whole)
    }
}
