//! The functions that the `cel` crate lacks, and the environment that holds them beside its own.
//!
//! They follow
//! <https://github.com/kubernetes/kubernetes/tree/master/staging/src/k8s.io/apiserver/pkg/cel/library>.

mod conversions;
mod formats;
mod lists;
mod network;
pub mod patterns;
mod printing;
mod quantity;
mod semver;
mod text;
mod url;

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
};

use ::cel::{
    Context, Env, ExecutionError, FunctionContext, ResolveResult, Value,
    common::{
        types::{DYN_TYPE, LIST_TYPE},
        value::CowVal,
    },
    objects::{Opaque, OptionalValue},
};

use super::{access, authorizer, meter};

/// `None` if the function has no overload for these arguments. A method's receiver comes first.
pub type Called = Option<ResolveResult>;
pub type Function = fn(&[Value]) -> Called;

const LIBRARIES: [&[(&str, Function)]; 10] = [
    authorizer::FUNCTIONS,
    conversions::FUNCTIONS,
    printing::FUNCTIONS,
    formats::FUNCTIONS,
    lists::FUNCTIONS,
    network::FUNCTIONS,
    quantity::FUNCTIONS,
    semver::FUNCTIONS,
    text::FUNCTIONS,
    url::FUNCTIONS,
];

/// The crate's own functions, as far as Kubernetes has them too.
const BUILT_IN: &str = "bool bytes charAt contains double duration dyn endsWith format getDate getDayOfMonth getDayOfWeek \
    getDayOfYear getFullYear getHours getMilliseconds getMinutes getMonth getSeconds hasValue indexOf int join lastIndexOf \
    lowerAscii matches optional.none optional.of optional.ofNonZeroValue or orValue replace size split startsWith string \
    strings.quote substring timestamp trim type uint upperAscii value";

pub fn names() -> impl Iterator<Item = &'static str> {
    BUILT_IN
        .split(' ')
        .chain(LIBRARIES.into_iter().flatten().map(|(name, _)| *name))
        .chain(formats::names())
}

fn optional(value: Option<Value>) -> Value {
    Value::Opaque(Arc::new(
        value.map_or_else(OptionalValue::none, OptionalValue::of),
    ))
}

pub fn has(name: &str) -> bool {
    names().any(|known| known == name)
}

pub static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    env.set_error_on_duplicate_map_keys(false);
    // These names are the crate's, so ours must join them as overloads.
    let declared = [
        env.add_extension(::cel::extensions::strings),
        env.add_member_overload(
            "indexOf",
            "list_index_of",
            LIST_TYPE,
            vec![DYN_TYPE],
            |args| overload("indexOf", &[lists::index_of], &args),
        ),
        env.add_member_overload(
            "lastIndexOf",
            "list_last_index_of",
            LIST_TYPE,
            vec![DYN_TYPE],
            |args| overload("lastIndexOf", &[lists::last_index_of], &args),
        ),
        env.add_overload("string", "network_to_string", vec![DYN_TYPE], |args| {
            overload("string", &[network::to_string], &args)
        }),
    ];
    debug_assert!(declared.iter().all(Result::is_ok));
    Arc::new(env)
});

type Native = Box<
    dyn for<'a, 'v> Fn(&mut FunctionContext<'a, 'v>) -> Result<CowVal<'a, 'v>, ExecutionError>
        + Send
        + Sync,
>;

/// The context that every scope starts from: all of our functions, and no values.
pub static ROOT: LazyLock<Context<'static, 'static>> = LazyLock::new(|| {
    let mut context = Context::with_env(ENV.clone());
    for (name, overloads) in overloads_by_name() {
        add(&mut context, name, dispatcher(name, overloads));
    }
    for name in formats::names() {
        add(
            &mut context,
            name,
            Box::new(move |_| to_val(formats::named(name))),
        );
    }
    add(&mut context, "@weigh", Box::new(meter::weigh));
    add(&mut context, "@inspect", Box::new(meter::inspect));
    add(&mut context, "@measure", Box::new(meter::measure));
    add(&mut context, "@get", Box::new(access::get));
    add(&mut context, "@find", Box::new(access::find));
    add(&mut context, "@has", Box::new(access::has));
    add(&mut context, "@isIn", Box::new(access::is_in));
    add(&mut context, "@isNone", Box::new(access::is_none));
    add(&mut context, "@unwrapped", Box::new(access::unwrapped));
    add(&mut context, "@loop", Box::new(meter::enter_loop));
    add(&mut context, "@ready", Box::new(meter::ready));
    context
});

fn add(context: &mut Context<'_, '_>, name: &str, function: Native) {
    let added = context.add_function(name, function);
    debug_assert!(added.is_ok(), "{name} is declared twice");
}

/// Libraries share names such as `compareTo`, and the crate takes one function for each name.
fn overloads_by_name() -> BTreeMap<&'static str, Vec<Function>> {
    let mut overloads: BTreeMap<&str, Vec<Function>> = BTreeMap::new();
    for &(name, function) in LIBRARIES.into_iter().flatten() {
        overloads.entry(name).or_default().push(function);
    }
    overloads
}

fn dispatcher(name: &'static str, overloads: Vec<Function>) -> Native {
    Box::new(move |call| {
        let args: Vec<_> = call
            .this
            .take()
            .into_iter()
            .chain(call.args.drain(..))
            .collect();
        overload(name, &overloads, &args)
    })
}

/// Calls the first of the functions that takes these arguments.
fn overload<'a, 'v>(
    name: &str,
    functions: &[Function],
    args: &[CowVal<'a, 'v>],
) -> Result<CowVal<'a, 'v>, ExecutionError> {
    let args: Vec<Value> = args
        .iter()
        .map(|arg| Value::try_from(&**arg))
        .collect::<Result<_, _>>()?;
    match functions.iter().find_map(|function| function(&args)) {
        Some(result) => to_val(result?),
        None => Err(meter::error(format!(
            "no such overload: {}",
            name.trim_start_matches('@')
        ))),
    }
}

fn to_val<'a, 'v>(value: Value) -> Result<CowVal<'a, 'v>, ExecutionError> {
    let value: Box<dyn ::cel::common::value::Val> = value.try_into()?;
    Ok(CowVal::Owned(value))
}

macro_rules! opaque_types {
    ($($type:ty => $name:literal),* $(,)?) => {$(
        impl ::cel::objects::Opaque for $type {
            fn runtime_type_name(&self) -> &str {
                $name
            }
        }
    )*};
}
pub(super) use opaque_types;

pub fn opaque(value: impl Opaque) -> Value {
    Value::Opaque(Arc::new(value))
}

pub fn get<T: 'static>(value: &Value) -> Option<&T> {
    let Value::Opaque(opaque) = value else {
        return None;
    };
    opaque.downcast_ref()
}

/// A method with no arguments.
fn method<T: 'static, R: Into<Value>>(args: &[Value], read: impl Fn(&T) -> R) -> Called {
    let [this] = args else { return None };
    Some(Ok(read(get(this)?).into()))
}

/// A function that parses one string.
fn parser<T: Opaque>(args: &[Value], what: &str, parse: impl Fn(&str) -> Option<T>) -> Called {
    let [Value::String(text)] = args else {
        return None;
    };
    Some(
        parse(text)
            .map(opaque)
            .ok_or_else(|| meter::error(format!("the string is not a valid {what}"))),
    )
}

/// A function that tests one string.
fn tester(args: &[Value], test: impl Fn(&str) -> bool) -> Called {
    let [Value::String(text)] = args else {
        return None;
    };
    Some(Ok(test(text).into()))
}

/// A method that compares two values of one type.
fn comparer<T: 'static, R: Into<Value>>(args: &[Value], compare: impl Fn(&T, &T) -> R) -> Called {
    let [this, other] = args else { return None };
    Some(Ok(compare(get(this)?, get(other)?).into()))
}
