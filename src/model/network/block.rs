//! A range of addresses, and whether pods may be in it.

use std::{
    fmt,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
};

use ipnet::IpNet;
use serde::Deserialize;

use crate::base::text::join;

const fn v4(first: u8, second: u8, length: u8) -> IpNet {
    IpNet::new_assert(IpAddr::V4(Ipv4Addr::new(first, second, 0, 0)), length)
}

/// Where pods almost always have their addresses.
const PRIVATE: [IpNet; 4] = [
    v4(10, 0, 8),
    v4(172, 16, 12),
    v4(192, 168, 16),
    IpNet::new_assert(IpAddr::V6(Ipv6Addr::new(0xfc00, 0, 0, 0, 0, 0, 0, 0)), 7),
];
/// Where some clusters put them instead. A block that only spans one of these is not about it.
const SPARE: [IpNet; 3] = [v4(100, 64, 10), v4(198, 18, 15), v4(240, 0, 4)];

#[derive(Clone, Debug, PartialEq)]
pub struct Block {
    pub cidr: IpNet,
    pub except: Vec<IpNet>,
}

impl Block {
    /// A range, or one address.
    pub fn parse(text: &str) -> Option<Self> {
        let cidr = text
            .parse()
            .or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
        Some(Self {
            cidr: cidr.ok()?,
            except: Vec::new(),
        })
    }

    pub fn contains(&self, address: &IpAddr) -> bool {
        self.cidr.contains(address) && !self.except.iter().any(|hole| hole.contains(address))
    }

    /// Whether it may hold a pod whose address is not known. Pods come and go, so a single address is
    /// taken to be something else's.
    pub fn may_hold_pods(&self) -> bool {
        let overlap = |private: &IpNet| match private.contains(&self.cidr) {
            true => Some(self.cidr),
            false => self.cidr.contains(private).then_some(*private),
        };
        let spare = SPARE.iter().filter(|spare| spare.contains(&self.cidr));
        let mut overlaps = PRIVATE.iter().chain(spare).filter_map(overlap);
        self.cidr.prefix_len() < self.cidr.max_prefix_len()
            && overlaps.any(|part| !self.except.iter().any(|hole| hole.contains(&part)))
    }
}

impl<'de> Deserialize<'de> for Block {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Written {
            cidr: String,
            #[serde(default)]
            except: Vec<String>,
        }
        let Written { cidr, except } = Written::deserialize(deserializer)?;
        let parse = |text: &String| text.parse().map_err(serde::de::Error::custom);
        Ok(Self {
            cidr: parse(&cidr)?,
            except: except.iter().map(parse).collect::<Result<_, _>>()?,
        })
    }
}

impl fmt::Display for Block {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.cidr.fmt(f)?;
        if !self.except.is_empty() {
            write!(f, " except {}", join(&self.except, ", "))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn pods_may_be_wherever_a_private_range_is_left_in() {
        let private = ["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16"];
        for (cidr, except, expected) in [
            ("0.0.0.0/0", &private[..1], true),
            ("0.0.0.0/0", &private, false),
            ("10.1.0.0/16", &[], true),
            ("10.1.2.3/32", &[], false),
            ("100.64.0.0/16", &[], true),
            ("203.0.113.0/24", &[], false),
            ("::/0", &[], true),
        ] {
            let block = Block::deserialize(json!({"cidr": cidr, "except": except})).unwrap();
            assert_eq!(block.may_hold_pods(), expected, "{block}");
        }
    }
}
