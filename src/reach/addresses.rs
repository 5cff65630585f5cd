//! The addresses outside the cluster, in the regions that a workload's policies tell apart.

use std::{collections::BTreeSet, fmt, net::IpAddr};

use ipnet::{IpAdd, IpNet, Ipv4Net, Ipv6Net};

use super::Node;
use crate::model::{
    istio::authorization::Attribute,
    network::{Block, Direction, Peer},
};

pub struct Region {
    /// `None` for the addresses that no policy names.
    block: Option<Block>,
    pub sample: IpAddr,
}

impl fmt::Display for Region {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.block {
            Some(block) => block.fmt(f),
            None => f.write_str("external"),
        }
    }
}

/// Ranges nest or are apart, so each range that is named, less those inside it, is one region.
pub fn regions(nodes: &[&Node<'_>], direction: Direction) -> Vec<Region> {
    let named = BTreeSet::from_iter(nodes.iter().flat_map(|node| named_ranges(node, direction)));
    let roots: [IpNet; 2] = [Ipv4Net::default().into(), Ipv6Net::default().into()];
    let mut ranges = named.clone();
    ranges.extend(roots);
    // They come in order of address, and a range before those inside it.
    let mut blocks: Vec<Block> = Vec::new();
    let mut around: Vec<usize> = Vec::new();
    for cidr in ranges {
        while around
            .pop_if(|&mut outer| !blocks[outer].cidr.contains(&cidr))
            .is_some()
        {}
        if let Some(&outer) = around.last() {
            blocks[outer].except.push(cidr);
        }
        around.push(blocks.len());
        blocks.push(Block {
            cidr,
            except: Vec::new(),
        });
    }
    let is_named = |block: &Block| named.contains(&block.cidr) || !block.except.is_empty();
    let mut regions = Vec::from_iter(blocks.into_iter().filter_map(|block| {
        Some(Region {
            sample: first_address(&block)?,
            block: is_named(&block).then_some(block),
        })
    }));
    regions.dedup_by(|one, other| one.block.is_none() && other.block.is_none());
    regions
}

fn named_ranges(node: &Node<'_>, direction: Direction) -> BTreeSet<IpNet> {
    let mut ranges = Vec::new();
    for peer in node.gate(direction).rules().flat_map(|own| &own.rule.peers) {
        if let Peer::Block(block) = peer {
            ranges.extend(block.except.iter().chain([&block.cidr]));
        }
    }
    let tests = node
        .authorizer
        .policies
        .iter()
        .filter(|_| direction == Direction::Ingress)
        .flat_map(|own| own.tests());
    let tests =
        tests.filter(|test| matches!(test.attribute, Attribute::SourceIp | Attribute::RemoteIp));
    let values = tests.flat_map(|test| &test.values);
    ranges.extend(values.filter_map(|value| Some(Block::parse(value)?.cidr)));
    ranges.iter().map(IpNet::trunc).collect()
}

/// Its holes must be in order.
fn first_address(block: &Block) -> Option<IpAddr> {
    let mut address = block.cidr.network();
    for hole in &block.except {
        if hole.contains(&address) {
            address = match hole.broadcast() {
                IpAddr::V4(last) => last.saturating_add(1).into(),
                IpAddr::V6(last) => last.saturating_add(1).into(),
            };
        }
    }
    block.contains(&address).then_some(address)
}
