//! The types of what a policy's expressions read.
//!
//! The server compiles them with `object` as `dyn`, and refuses what is ill-typed even so. Then it
//! checks them against the schemas of the matched kinds, and only warns. Lint does the same two.

use std::sync::LazyLock;

use serde::Deserialize;

use crate::{
    base::json::{group_and_kind, without_nulls},
    catalog::{Catalog, Resource},
    cel::types::{Checked, Environment, Rules, Type},
    finding::{Findings, Node, Severity},
    model::{
        kyverno::CEL_GROUP,
        vap::{self, ResourceRule},
    },
    policy::admission::resources::has,
    schema::{Document, Shape, resource_type},
};

/// A policy that matches more is checked as if it matched any.
const MAX_KINDS: usize = 32;
/// A request for one of these carries the whole object.
const WHOLE_SUBRESOURCES: [&str; 4] = ["", "status", "ephemeralcontainers", "resize"];
const EXPRESSION_FIELDS: [&str; 3] = ["expression", "messageExpression", "valueExpression"];

/// As the server declares them, down to its spelling of `UID`.
static DECLARED: LazyLock<Document> = LazyLock::new(|| {
    Document::from_table(
        "request = kind:Kind resource:Resource subResource requestKind:Kind requestResource:Resource requestSubResource name namespace operation:CREATE|UPDATE|DELETE|CONNECT userInfo:userInfo dryRun:bool options:any
         Kind = group version kind
         Resource = group version resource
         userInfo = username uid groups:[text] extra:{[text]}
         namespaceObject = metadata:metadata spec:spec status:status
         metadata = name generateName namespace labels:{text} annotations:{text} UID creationTimestamp:any deletionGracePeriodSeconds:int deletionTimestamp:any generation:int resourceVersion finalizers:[text]
         spec = finalizers:[text]
         status = conditions:[condition] phase:Active|Terminating
         condition = status type lastTransitionTime:any message reason",
    )
});

fn declared<'a>() -> [(&'static str, Type<'a>); 2] {
    ["request", "namespaceObject"].map(|name| {
        let shape: Option<Shape<'a>> = DECLARED.shape_named(name);
        (name, shape.map_or(Type::Unknown, Shape::cel_type))
    })
}

fn objects<'a>(object: Type<'a>, params: Type<'a>) -> [(&'static str, Type<'a>); 3] {
    [
        ("object", object.clone()),
        ("oldObject", object),
        ("params", params),
    ]
}

/// What the server compiles a policy in.
pub fn of_server(catalog: &Catalog) -> Environment<'_> {
    Environment::new(
        Rules::Server,
        catalog,
        objects(Type::Dyn, Type::Dyn).into_iter().chain(declared()),
    )
}

/// Kyverno declares `request` in its own way.
pub fn of_kyverno<'a>() -> Environment<'a> {
    static NONE: LazyLock<Catalog> = LazyLock::new(Catalog::default);
    Environment::new(Rules::Server, &NONE, objects(Type::Dyn, Type::Dyn))
}

fn is_written_in_cel(root: &Node<'_>) -> bool {
    match group_and_kind(root.value) {
        (vap::GROUP, kind) => kind == "ValidatingAdmissionPolicy",
        (CEL_GROUP, kind) => {
            kind.ends_with("Policy") && root.get("spec").get("evaluation").text_of("mode") != "JSON"
        }
        _ => false,
    }
}

/// A resource, and the version in which a policy is shown it.
pub type Matched<'c> = (&'c Resource, &'c str);

/// `None` if they cannot all be named.
fn matched<'c>(spec: &Node<'_>, catalog: &'c Catalog) -> Option<Vec<Matched<'c>>> {
    let mut matched = Vec::new();
    let constraints = ["matchConstraints", "targetMatchConstraints"].map(|field| spec.get(field));
    for rule in constraints.iter().flat_map(|own| own.list("resourceRules")) {
        let rule = ResourceRule::deserialize(&*without_nulls(rule.value)).ok()?;
        for name in &rule.resources {
            let (plural, subresource) = name.split_once('/').unwrap_or((name, ""));
            let named = catalog
                .resources
                .iter()
                .filter(|own| own.plural == plural && has(&rule.api_groups, &own.group));
            let before = matched.len();
            for resource in named {
                let versions = resource
                    .versions
                    .iter()
                    .filter(|own| has(&rule.api_versions, own));
                matched.extend(versions.map(|version| (resource, version.as_str())));
            }
            if matched.len() == before
                || matched.len() > MAX_KINDS
                || !WHOLE_SUBRESOURCES.contains(&subresource)
            {
                return None;
            }
        }
    }
    Some(matched)
}

fn param<'c>(spec: &Node<'_>, catalog: &'c Catalog) -> Option<Matched<'c>> {
    let kind = spec.get("paramKind");
    let resource = catalog
        .of_manifest(kind.text_of("apiVersion"), kind.text_of("kind"))
        .ok()?;
    let version = kind.text_of("apiVersion").rsplit('/').next()?;
    Some((
        resource,
        resource.versions.iter().find(|own| *own == version)?,
    ))
}

/// The kinds whose schemas [`check`] would read.
pub fn typed_kinds<'c>(root: &Node<'_>, catalog: &'c Catalog) -> Vec<Matched<'c>> {
    let spec = root.get("spec");
    let kinds = is_written_in_cel(root).then(|| {
        matched(&spec, catalog)
            .into_iter()
            .flatten()
            .chain(param(&spec, catalog))
    });
    kinds.into_iter().flatten().collect()
}

/// Warns of what will fail on every object that the policy matches, or never differ between two.
pub fn check<'a>(
    findings: &mut Findings,
    root: &Node<'_>,
    catalog: &'a Catalog,
    shape_of: impl Fn(Matched<'a>) -> Option<Shape<'a>>,
) {
    if !is_written_in_cel(root) {
        return;
    }
    let spec = root.get("spec");
    let type_of = |kind: Option<Matched<'a>>| resource_type(kind.and_then(&shape_of));
    let kinds = matched(&spec, catalog).unwrap_or_default().into_iter();
    let object = kinds
        .map(|kind| type_of(Some(kind)))
        .reduce(|one, other| one.or(&other));
    let mut names = Vec::from(objects(
        object.unwrap_or_else(|| type_of(None)),
        type_of(param(&spec, catalog)),
    ));
    if root.text_of("apiVersion").starts_with(vap::GROUP) {
        names.extend(declared());
    }
    let mut environment = Environment::new(Rules::Runtime, catalog, names);

    let mut warn = |node: &Node<'_>, checked: Checked<'_>| {
        for mistake in checked.mistakes {
            findings.flag_as(Severity::Warning, mistake.rule, node, mistake.to_string());
        }
    };
    for variable in spec.list("variables") {
        let node = variable.get("expression");
        warn(
            &node,
            environment.declare(variable.text_of("name"), node.text()),
        );
    }
    for (_, part) in spec.fields().filter(|(name, _)| *name != "variables") {
        part.walk(&mut |field, node| {
            if EXPRESSION_FIELDS.contains(&field) {
                warn(node, environment.check(node.text()));
            }
        });
    }
}
