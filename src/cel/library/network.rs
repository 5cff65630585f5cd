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
    ("ip", |args| parser(args, "IP address", ip).or_else(|| method(args, |Cidr(range)| opaque(Ip(range.addr()))))),
    ("isIP", |args| tester(args, |text| ip(text).is_some())),
    ("ip.isCanonical", |args| {
        let [Value::String(text)] = args else { return None };
        Some(
            ip(text)
                .map(|Ip(ip)| (ip.to_string() == **text).into())
                .ok_or_else(|| error("the string is not a valid IP address")),
        )
    }),
    ("family", |args| method(args, |Ip(ip)| Value::Int(if ip.is_ipv4() { 4 } else { 6 }))),
    ("isUnspecified", |args| method(args, |Ip(ip)| ip.is_unspecified())),
    ("isLoopback", |args| method(args, |Ip(ip)| ip.is_loopback())),
    ("isLinkLocalUnicast", |args| method(args, |Ip(ip)| is_link_local(ip))),
    ("isLinkLocalMulticast", |args| {
        method(args, |Ip(ip)| match ip {
            IpAddr::V4(ip) => ip.octets().starts_with(&[224, 0, 0]),
            IpAddr::V6(ip) => ip.segments()[0] & 0xff0f == 0xff02,
        })
    }),
    ("isGlobalUnicast", |args| {
        method(args, |Ip(ip)| {
            let broadcast = *ip == IpAddr::from([255; 4]);
            !(broadcast || ip.is_unspecified() || ip.is_loopback() || ip.is_multicast() || is_link_local(ip))
        })
    }),
    ("cidr", |args| parser(args, "CIDR", cidr)),
    ("isCIDR", |args| tester(args, |text| cidr(text).is_some())),
    ("containsIP", |args| contains(args, ip, |range, Ip(ip)| range.contains(&ip))),
    ("containsCIDR", |args| contains(args, cidr, |range, Cidr(other)| range.contains(&other))),
    ("masked", |args| method(args, |Cidr(range)| opaque(Cidr(range.trunc())))),
    ("prefixLength", |args| method(args, |Cidr(range)| i64::from(range.prefix_len()))),
];

pub fn to_string(args: &[Value]) -> Called {
    method(args, |Ip(ip)| ip.to_string()).or_else(|| method(args, |Cidr(range)| range.to_string()))
}

/// Kubernetes refuses an IPv4 address that is mapped into IPv6.
fn ip(text: &str) -> Option<Ip> {
    text.parse().ok().filter(|ip: &IpAddr| ip.to_canonical() == *ip).map(Ip)
}

fn cidr(text: &str) -> Option<Cidr> {
    let (address, length) = text.split_once('/')?;
    let bits = length.parse().ok().filter(|bits: &u8| bits.to_string() == length)?;
    IpNet::new(ip(address)?.0, bits).ok().map(Cidr)
}

fn is_link_local(ip: &IpAddr) -> bool {
    match ip {
        IpAddr::V4(ip) => ip.is_link_local(),
        IpAddr::V6(ip) => ip.is_unicast_link_local(),
    }
}

fn contains<T: Copy + 'static>(args: &[Value], parse: fn(&str) -> Option<T>, test: fn(&IpNet, T) -> bool) -> Called {
    let [this, other] = args else { return None };
    let Cidr(range) = get(this)?;
    let other = if let Value::String(text) = other { parse(text) } else { Some(*get(other)?) };
    Some(
        other.map(|other| test(range, other).into()).ok_or_else(|| error("the string is not a valid address or range")),
    )
}
