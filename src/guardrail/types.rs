//! The types of what a Guardrail reads. They follow from the status that is published.

use std::sync::LazyLock;

use kube::CustomResourceExt;
use serde_json::{Map, Value, json};

use crate::{
    catalog::Catalog,
    cel::{
        listing::{CLUSTER_ADMINS, WHO_CAN, WHO_CAN_REACH},
        types::{Environment, Rules, Type},
    },
    crd::effective_policy::EffectivePolicy,
    effective::Section,
    finding::Rule,
    policy::admission::{self, webhooks},
    schema::{Document, Shape},
};

static NAMESPACE: LazyLock<Document> = LazyLock::new(|| {
    Document::from_table(
        "namespaceObject = metadata:metadata spec:spec status:status
         metadata = name labels:{text} annotations:{text}
         spec = finalizers:[text]
         status = phase:Active|Terminating",
    )
});

static ENTRIES: LazyLock<Document> = LazyLock::new(|| {
    Document::from_table(
        "holder = id kind:Group|ServiceAccount|User name namespace direct:bool
         caller = id kind name namespace destination ports",
    )
});

static EFFECTIVE: LazyLock<Document> = LazyLock::new(|| {
    let crd = json!(EffectivePolicy::crd());
    let status = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"];
    let sections = Section::ALL.map(|section| {
        (
            section.field().to_owned(),
            status["properties"][section.field()].clone(),
        )
    });
    let mut sections = Value::from(Map::from_iter(sections));
    sections[Section::NetworkPolicies.field()] =
        json!({"type": "array", "items": {"type": "string"}});
    // The CRD leaves these open, so that a later release can add to them.
    let choices = [
        (
            "attached",
            "kind",
            vec!["AuthorizationPolicy", "RequestAuthentication"],
        ),
        (
            "attached",
            "action",
            vec!["ALLOW", "DENY", "AUDIT", "CUSTOM"],
        ),
        ("admission", "kind", admission::listed_kinds()),
        (
            "webhooks",
            "kind",
            webhooks::KINDS.map(|kind| kind.name()).into(),
        ),
        (
            "findings",
            "rule",
            Rule::ALL.iter().map(|rule| rule.id()).collect(),
        ),
    ];
    for (section, field, values) in choices {
        sections[section]["items"]["properties"][field]["enum"] = json!(values);
    }
    Document::of_one(
        "effective",
        &json!({"type": "object", "properties": sections}),
    )
});

pub fn environment<'a>(catalog: &'a Catalog) -> Environment<'a> {
    let type_of = |document: &'static LazyLock<Document>, name| {
        let shape: Option<Shape<'a>> = document.shape_named(name);
        shape.map_or(Type::Unknown, Shape::cel_type)
    };
    let names = [
        ("namespaceObject", type_of(&NAMESPACE, "namespaceObject")),
        ("effective", type_of(&EFFECTIVE, "effective")),
        (WHO_CAN, Type::list(type_of(&ENTRIES, "holder"))),
        (CLUSTER_ADMINS, Type::list(type_of(&ENTRIES, "holder"))),
        (WHO_CAN_REACH, Type::list(type_of(&ENTRIES, "caller"))),
    ];
    Environment::new(Rules::Runtime, catalog, names)
}
