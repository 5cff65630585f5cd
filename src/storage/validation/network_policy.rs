//! NetworkPolicies.

use ipnet::IpNet;

use super::{check_port, refuse};
use crate::finding::{Findings, Node};

pub fn check_network_policy(findings: &mut Findings, spec: &Node<'_>) {
    for (list, peers, other) in [("ingress", "from", "to"), ("egress", "to", "from")] {
        for rule in spec.list(list) {
            if rule.value.get(other).is_some() {
                refuse(
                    findings,
                    &rule.get(other),
                    format!("an {list} rule takes {peers}"),
                );
            }
            for port in rule.list("ports") {
                check_ports(findings, &port);
            }
            for peer in rule.list(peers) {
                check_peer(findings, &peer);
            }
        }
    }
}

fn check_ports(findings: &mut Findings, entry: &Node<'_>) {
    let (port, end) = (entry.get("port"), entry.get("endPort"));
    if port.text().parse::<u16>().is_ok() {
        refuse(findings, &port, "a number in quotes is taken for a name");
    } else {
        check_port(findings, &port);
    }
    check_port(findings, &end);
    match (port.value.as_i64(), end.value.as_i64()) {
        (None, Some(_)) => refuse(findings, &end, "needs port to be a number"),
        (Some(first), Some(last)) if last < first => {
            refuse(findings, &end, "must be at least port")
        }
        _ => {}
    }
}

fn check_peer(findings: &mut Findings, peer: &Node<'_>) {
    let block = peer.get("ipBlock");
    let fields = peer.fields().filter(|(_, own)| !own.value.is_null());
    match fields.count() {
        0 => refuse(
            findings,
            peer,
            "needs a podSelector, a namespaceSelector or an ipBlock",
        ),
        _ if block.value.is_null() => {}
        1 => check_block(findings, &block),
        _ => refuse(findings, &block, "may not stand beside a selector"),
    }
}

fn check_block(findings: &mut Findings, block: &Node<'_>) {
    const NO_RANGE: &str = "must be a range, such as 10.0.0.1/32";
    let Ok(whole) = block.text_of("cidr").parse::<IpNet>() else {
        return refuse(findings, &block.get("cidr"), NO_RANGE);
    };
    for except in block.list("except") {
        match except.text().parse::<IpNet>() {
            Ok(part) if whole.contains(&part) && part.prefix_len() > whole.prefix_len() => {}
            Ok(_) => refuse(findings, &except, "must be strictly inside cidr"),
            Err(_) => refuse(findings, &except, NO_RANGE),
        }
    }
}
