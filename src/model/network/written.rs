//! A NetworkPolicy as it is written. A field that is misspelt would widen it, so that makes it
//! unreadable, as does all else that the API server refuses.

use anyhow::Result;
use k8s_openapi::apimachinery::pkg::{
    apis::meta::v1::{LabelSelector, LabelSelectorRequirement},
    util::intstr::IntOrString,
};
use serde::Deserialize;
use serde_json::Value;

use super::{ALL_PORTS, Block, Direction, NetworkPolicy, Peer, Ports, Rule};
use crate::{
    base::{Key, Labels, Read, Selector, field, json::items},
    finding::{Findings, Node},
    manifest::LAST_APPLIED,
    model::port::Protocol,
    storage::check_network_policy,
};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Spec {
    pod_selector: Strict,
    policy_types: Vec<Type>,
    ingress: Vec<Option<WrittenRule>>,
    egress: Vec<Option<WrittenRule>>,
}

#[derive(PartialEq, Deserialize)]
enum Type {
    Ingress,
    Egress,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct WrittenRule {
    #[serde(alias = "to")]
    from: Vec<WrittenPeer>,
    ports: Vec<Option<WrittenPort>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct WrittenPeer {
    #[serde(default)]
    pod_selector: Strict,
    namespace_selector: Option<Strict>,
    ip_block: Option<Block>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct WrittenPort {
    protocol: Protocol,
    port: Option<IntOrString>,
    end_port: Option<u16>,
}

#[derive(Default, Deserialize)]
#[serde(try_from = "WrittenSelector")]
struct Strict(Selector);

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct WrittenSelector {
    match_labels: Option<Labels>,
    match_expressions: Option<Vec<LabelSelectorRequirement>>,
}

impl TryFrom<WrittenSelector> for Strict {
    type Error = <Selector as TryFrom<LabelSelector>>::Error;

    fn try_from(written: WrittenSelector) -> Result<Self, Self::Error> {
        let selector = LabelSelector {
            match_labels: written.match_labels,
            match_expressions: written.match_expressions,
        };
        selector.try_into().map(Self)
    }
}

impl Read for NetworkPolicy {
    fn read(key: &Key, object: &Value) -> Result<Self> {
        Findings::ensure_no_error(|findings| {
            check_network_policy(findings, &Node::root(object).get("spec"));
        })?;
        let mut spec: Spec = field(object, "spec")?;
        if spec.policy_types.is_empty() {
            spec.policy_types.push(Type::Ingress);
            spec.policy_types
                .extend((!spec.egress.is_empty()).then_some(Type::Egress));
        }
        let has_only_egress = spec.ingress.is_empty() && !spec.egress.is_empty();
        let mut ignored = None;
        let lists = [
            (Direction::Ingress, Type::Ingress, spec.ingress),
            (Direction::Egress, Type::Egress, spec.egress),
        ];
        let rules = lists.map(|(direction, name, rules)| {
            if spec.policy_types.contains(&name) {
                return Some(rules.into_iter().map(rule).collect());
            }
            ignored = ignored.or((!rules.is_empty()).then_some(direction));
            None
        });
        Ok(Self {
            key: key.clone(),
            pods: spec.pod_selector.0,
            shuts_ingress_by_default: has_only_egress && rules[0].is_some() && !names_types(object),
            rules,
            ignored,
        })
    }
}

/// The server fills the field in, so of a stored object only what was applied can tell.
fn names_types(object: &Value) -> bool {
    let metadata = &object["metadata"];
    let applied = metadata["annotations"][LAST_APPLIED].as_str();
    let managers = items(&metadata["managedFields"]);
    let owns = |manager: &Value| manager["fieldsV1"]["f:spec"].get("f:policyTypes").is_some();
    !items(&object["spec"]["policyTypes"]).is_empty()
        && applied.is_none_or(|manifest| manifest.contains("\"policyTypes\""))
        && (managers.is_empty() || managers.iter().any(owns))
}

fn rule(written: Option<WrittenRule>) -> Rule {
    let WrittenRule { from, ports } = written.unwrap_or_default();
    Rule {
        peers: from.into_iter().map(Peer::from).collect(),
        ports: ports
            .into_iter()
            .map(|own| own.unwrap_or_default().into())
            .collect(),
    }
}

impl From<WrittenPeer> for Peer {
    fn from(written: WrittenPeer) -> Self {
        match written.ip_block {
            Some(block) => Self::Block(block),
            None => Self::Pods {
                namespaces: written.namespace_selector.map(|strict| strict.0),
                pods: written.pod_selector.0,
            },
        }
    }
}

impl From<WrittenPort> for Ports {
    fn from(written: WrittenPort) -> Self {
        match written.port {
            None => Self::Range(written.protocol, ALL_PORTS),
            Some(IntOrString::String(name)) => Self::Named(written.protocol, name.into()),
            Some(IntOrString::Int(number)) => {
                let first = u16::try_from(number).unwrap_or_default();
                Self::Range(written.protocol, first..=written.end_port.unwrap_or(first))
            }
        }
    }
}
