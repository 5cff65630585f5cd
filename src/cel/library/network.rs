//! IP addresses and CIDR ranges.

use std::net::IpAddr;

use ::cel::Value;
use ipnet::IpNet;

use super::{Called, Function, get, method, opaque, opaque_types, parser, tester};
use crate::cel::meter::error;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Ip(IpAddr);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Cidr(IpNet);

opaque_types!(Ip => "net.IP", Cidr => "net.CIDR");

pub const FUNCTIONS: &[(&str, Function)] = &[
    ("ip", |args| {
        parser(args, "IP address", ip)
            .or_else(|| method(args, |Cidr(range)| opaque(Ip(range.addr()))))
    }),
    ("isIP", |args| tester(args, |text| ip(text).is_some())),
    ("ip.isCanonical", is_canonical),
    ("family", |args| {
        method(args, |Ip(ip)| Value::Int(if ip.is_ipv4() { 4 } else { 6 }))
    }),
    ("isUnspecified", |args| {
        method(args, |Ip(ip)| ip.is_unspecified())
    }),
    ("isLoopback", |args| method(args, |Ip(ip)| ip.is_loopback())),
    ("isLinkLocalUnicast", |args| {
        method(args, is_link_local_unicast)
    }),
    ("isLinkLocalMulticast", |args| {
        method(args, is_link_local_multicast)
    }),
    ("isGlobalUnicast", |args| method(args, is_global_unicast)),
    ("cidr", |args| parser(args, "CIDR", cidr)),
    ("isCIDR", |args| tester(args, |text| cidr(text).is_some())),
    ("containsIP", |args| {
        contains(args, ip, |range, Ip(ip)| range.contains(&ip))
    }),
    ("containsCIDR", |args| {
        contains(args, cidr, |range, Cidr(other)| range.contains(&other))
    }),
    ("masked", |args| {
        method(args, |Cidr(range)| opaque(Cidr(range.trunc())))
    }),
    ("prefixLength", |args| {
        method(args, |Cidr(range)| i64::from(range.prefix_len()))
    }),
];

pub fn to_string(args: &[Value]) -> Called {
    method(args, |Ip(ip)| ip.to_string()).or_else(|| method(args, |Cidr(range)| range.to_string()))
}

/// Kubernetes refuses an IPv4 address that is mapped into IPv6.
fn ip(text: &str) -> Option<Ip> {
    let address: IpAddr = text.parse().ok()?;
    if address.to_canonical() != address {
        return None;
    }
    Some(Ip(address))
}

fn cidr(text: &str) -> Option<Cidr> {
    let (address, length) = text.split_once('/')?;
    let Ip(address) = ip(address)?;
    let bits: u8 = length.parse().ok()?;
    // Rust reads `+8` and `08` as 8, and Kubernetes refuses them.
    if bits.to_string() != length {
        return None;
    }
    IpNet::new(address, bits).ok().map(Cidr)
}

fn is_canonical(args: &[Value]) -> Called {
    let [Value::String(text)] = args else {
        return None;
    };
    Some(match ip(text) {
        Some(Ip(address)) => Ok((address.to_string() == **text).into()),
        None => Err(error("the string is not a valid IP address")),
    })
}

fn is_global_unicast(ip: &Ip) -> bool {
    let Ip(address) = ip;
    let is_broadcast = *address == IpAddr::from([255; 4]);
    !(is_broadcast
        || address.is_unspecified()
        || address.is_loopback()
        || address.is_multicast()
        || is_link_local_unicast(ip))
}

fn is_link_local_multicast(Ip(ip): &Ip) -> bool {
    match ip {
        IpAddr::V4(ip) => ip.octets().starts_with(&[224, 0, 0]),
        IpAddr::V6(ip) => ip.segments()[0] & 0xff0f == 0xff02,
    }
}

fn is_link_local_unicast(Ip(ip): &Ip) -> bool {
    match ip {
        IpAddr::V4(ip) => ip.is_link_local(),
        IpAddr::V6(ip) => ip.is_unicast_link_local(),
    }
}

/// A method of a range whose argument is a `T`, or a string that spells one.
fn contains<T: Copy + 'static>(
    args: &[Value],
    parse: fn(&str) -> Option<T>,
    test: fn(&IpNet, T) -> bool,
) -> Called {
    let [this, other] = args else { return None };
    let Cidr(range) = get(this)?;
    let other = match other {
        Value::String(text) => parse(text),
        parsed => Some(*get(parsed)?),
    };
    Some(match other {
        Some(other) => Ok(test(range, other).into()),
        None => Err(error("the string is not a valid address or range")),
    })
}
