//! Reading a field or an item, as cel-go does it. The `cel` crate fails on `has(null.a)`, and takes
//! any error in `a[?b]` for absence.

use ::cel::{
    ExecutionError, FunctionContext,
    common::{
        types::{CelBool, CelList, CelMap, CelOptional, CelString},
        value::{CowVal, Val},
    },
};

use super::{
    meter::{Passed, charge_copy, charge_text, error},
    unknown,
};

/// `a.b` and `a[b]`. On an optional they give an optional.
pub fn get<'a, 'v>(call: &mut FunctionContext<'a, 'v>) -> Passed<'a, 'v> {
    if call.args[0].downcast_ref::<CelOptional<'_>>().is_some() {
        return find(call);
    }
    let container = call.args.swap_remove(0);
    let key = &*call.args[0];
    let missing = || match key.downcast_ref::<CelString<'_>>() {
        Some(name) => ExecutionError::no_such_key(name.inner()),
        None => error("no such key or index"),
    };
    unknown::check_field(&*container, key)?;
    match container {
        CowVal::Borrowed(container) => look_up(container, key)?.ok_or_else(missing),
        CowVal::Owned(container) => {
            let found = look_up(&*container, key)?.ok_or_else(missing)?;
            charge_copy(&*found)?;
            Ok(CowVal::Owned(found.into_owned()))
        }
    }
}

/// `a.?b` and `a[?b]`.
pub fn find<'a, 'v>(call: &mut FunctionContext<'a, 'v>) -> Passed<'a, 'v> {
    let (Some(container), key) = (inside(&*call.args[0]), &*call.args[1]) else {
        return Ok(CowVal::owned(CelOptional::none()));
    };
    unknown::check_field(container, key)?;
    let Some(found) = look_up(container, key)? else {
        return Ok(CowVal::owned(CelOptional::none()));
    };
    charge_copy(&*found)?;
    Ok(CowVal::owned(CelOptional::of(found.into_owned())))
}

/// `has(a.b)`.
pub fn has<'a, 'v>(call: &mut FunctionContext<'a, 'v>) -> Passed<'a, 'v> {
    let found = match inside(&*call.args[0]) {
        Some(container) => look_up(container, &*call.args[1])?.is_some(),
        None => false,
    };
    Ok(CowVal::owned(CelBool::from(found)))
}

/// `a in b`.
pub fn is_in<'a, 'v>(call: &mut FunctionContext<'a, 'v>) -> Passed<'a, 'v> {
    let (item, container) = (&*call.args[0], &*call.args[1]);
    let found = if let Some(list) = container.downcast_ref::<CelList<'_>>() {
        unknown::check_whole(container)?;
        list.inner().iter().any(|own| own.equals(item))
    } else if container.downcast_ref::<CelMap<'_>>().is_some() {
        look_up(container, item)?.is_some()
    } else {
        return Err(error("no such overload: in"));
    };
    Ok(CowVal::owned(CelBool::from(found)))
}

/// Whether it is `optional.none()`.
pub fn is_none<'a, 'v>(call: &mut FunctionContext<'a, 'v>) -> Passed<'a, 'v> {
    Ok(CowVal::owned(CelBool::from(
        inside(&*call.args[0]).is_none(),
    )))
}

/// What an optional holds. Any other value passes as it is.
pub fn unwrapped<'a, 'v>(call: &mut FunctionContext<'a, 'v>) -> Passed<'a, 'v> {
    let value = inside(&*call.args[0]).ok_or_else(|| error("optional.none() dereference"))?;
    Ok(CowVal::Owned(value.clone_as_boxed()))
}

fn inside<'b, 'v>(value: &'b (dyn Val + 'v)) -> Option<&'b (dyn Val + 'v)> {
    match value.downcast_ref::<CelOptional<'v>>() {
        Some(optional) => optional.option(),
        None => Some(value),
    }
}

/// What is neither a list nor a map has nothing in it.
fn look_up<'b, 'v>(
    container: &'b (dyn Val + 'v),
    key: &dyn Val,
) -> Result<Option<CowVal<'b, 'v>>, ExecutionError> {
    charge_text(key)?;
    let Some(indexer) = container.as_indexer() else {
        return Ok(None);
    };
    match indexer.get(key) {
        Ok(found) => Ok(Some(found)),
        Err(ExecutionError::NoSuchKey(_) | ExecutionError::IndexOutOfBounds(_)) => {
            unknown::check_absence(container, key).map(|()| None)
        }
        Err(_) => Err(error("unsupported type of index")),
    }
}
