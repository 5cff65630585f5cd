//! The library's API. Most of this is checked by compiling it.

use std::{
    collections::BTreeMap,
    fmt::{Debug, Display},
    hash::Hash,
    panic::{RefUnwindSafe, UnwindSafe},
    time::Duration,
};

use inforce::{AccessCache, Action, Decision, Error, Identity, Options, Question};

const _: () = {
    const fn shared<T: Clone + Debug + Send + Sync + Unpin + 'static>() {}
    const fn data<T: UnwindSafe + RefUnwindSafe>() {}
    const fn key<T: Eq + Hash>() {}
    const fn comparable<T: Eq>() {}
    const fn ordered<T: Ord>() {}
    const fn default<T: Default>() {}
    const fn display<T: Display>() {}
    const fn error<T: std::error::Error>() {}

    shared::<(
        AccessCache,
        Action,
        Decision,
        Error,
        Identity,
        Options,
        Question,
    )>();
    data::<(Action, Decision, Error, Identity, Options, Question)>();
    key::<(Action, Identity, Question)>();
    default::<(Action, Decision, Options)>();
    comparable::<Decision>();
    ordered::<Action>();
    display::<Action>();
    error::<Error>();
};

const _: fn() -> std::process::ExitCode = inforce::main;

const _: fn(kube::Config, Options) -> Result<AccessCache, Error> = AccessCache::start;
const _: fn(&AccessCache) -> String = AccessCache::metrics;
const _: fn(&AccessCache, &Identity, &Question) = |cache, who, question| {
    fn sendable<T>(_: impl Future<Output = T> + Send) {}
    let text = String::new();
    sendable::<()>(cache.ready());
    sendable::<Result<Decision, Error>>(cache.check(question));
    sendable::<Result<Decision, Error>>(cache.check_kind(who, &text, &text, &text, &text));
};

const _: fn(&'static str, [&'static str; 1]) -> Identity = Identity::user;
const _: fn(String, Vec<String>) -> Identity = Identity::user;
const _: fn(&str, &str) -> Identity = Identity::service_account;
const _: fn(Identity, &'static str) -> Identity = Identity::with_uid;
const _: fn(Identity, String) -> Identity = Identity::with_uid;
const _: fn(Identity, BTreeMap<String, Vec<String>>) -> Identity = Identity::with_extra;

const _: fn(&str, &str, &str) -> Action = Action::resource;
const _: fn(&str, &str) -> Action = Action::path;
const _: fn(Action, &str) -> Action = Action::namespace;
const _: fn(Action, &str) -> Action = Action::name;
const _: fn(Action, &str) -> Action = Action::subresource;

const _: fn(&Identity, Action) -> Question = Question::new;

const _: fn(&Decision) -> bool = Decision::allowed;
const _: fn(&Decision) -> bool = Decision::denied;
const _: fn(&Decision) -> &str = Decision::reason;
const _: fn(&Decision) -> Option<&str> = Decision::evaluation_error;

const _: [fn(String) -> Error; 5] = [
    Error::Setup,
    Error::Refused,
    Error::Invalid,
    Error::Unavailable,
    Error::UnknownKind,
];
const _: Error = Error::Overloaded;

#[test]
fn options_keep_their_fields_and_defaults() {
    let Options {
        allow_ttl,
        deny_ttl,
        capacity_bytes,
        reviews_per_second,
        ..
    } = Options::default();
    assert_eq!(allow_ttl, Duration::from_secs(120));
    assert_eq!(deny_ttl, Duration::from_secs(300));
    assert_eq!(capacity_bytes, 256_u64 << 20);
    assert_eq!(reviews_per_second, 500_u32);
}

#[test]
fn actions_are_displayed_as_they_were() {
    let scale = Action::resource("update", "apps", "deployments")
        .subresource("scale")
        .namespace("shop")
        .name("web");
    assert_eq!(
        scale.to_string(),
        "update deployments.apps/scale named web in shop"
    );
    assert_eq!(
        Action::resource("list", "", "nodes").to_string(),
        "list nodes cluster-wide"
    );
    assert_eq!(Action::path("get", "/metrics").to_string(), "get /metrics");
}
