//! All that one caller can reach of one destination: ports, and conditions on each.

use std::{collections::BTreeSet, fmt, ops::RangeInclusive};

use serde::{Serialize, Serializer, ser::SerializeMap};

use super::{End, Link, Node, ways::TUNNEL};
use crate::{
    base::{Truth, text::join},
    crd::effective_policy::DataPlane,
    model::{
        istio::authorization::Attribute,
        network::{ALL_PORTS, Ports},
        port::{Port, Protocol},
        workload::EXCLUDED_OUT,
    },
    policy::mesh::members::{PROXY_PORTS, listed_ports},
};

/// In order of protocol and port. What is refused is left out.
#[derive(Clone, Default, PartialEq, Serialize)]
pub struct Access(pub Vec<Span>);

#[derive(Clone, PartialEq)]
pub struct Span {
    pub protocol: Protocol,
    pub ports: RangeInclusive<u16>,
    /// Yes or unknown.
    pub allowed: Truth,
    pub conditions: Vec<String>,
}

impl Link<'_> {
    /// On the ports that are `asked` about. It tries one of each stretch that no policy divides.
    pub fn access(&self, asked: &Access) -> Access {
        let mut access = Access::default();
        let destination = self.destination.node();
        let may_detour = || {
            let is_ambient = |node: &Node<'_>| node.member.plane == DataPlane::Ambient;
            self.source.node().is_some_and(is_ambient)
                && destination.is_some_and(|node| node.any_waypoint().is_some())
        };
        if (self.egress.is_shut() || self.ingress.is_shut()) && !may_detour() {
            return access;
        }
        let starts = self.starts(asked);
        for protocol in Protocol::ALL {
            let own = starts.range(Port::new(0, protocol)..=Port::new(u16::MAX, protocol));
            let firsts = Vec::from_iter(own.map(|start| start.number));
            let lasts = firsts.iter().skip(1).map(|next| next - 1).chain([u16::MAX]);
            for ports in firsts.iter().zip(lasts).map(|(&first, last)| first..=last) {
                let is_ordinary = |own: &u16| !PROXY_PORTS.contains(own);
                let port = Port::new(
                    ports.clone().find(is_ordinary).unwrap_or(*ports.start()),
                    protocol,
                );
                if !asked.has(port) {
                    continue;
                }
                let outcome = self.at(port);
                if outcome.allowed != Truth::No {
                    access.push(Span {
                        protocol,
                        ports,
                        allowed: outcome.allowed,
                        conditions: outcome.authorization.conditions,
                    });
                }
            }
        }
        access
    }

    /// The first port of each such stretch.
    fn starts(&self, asked: &Access) -> BTreeSet<Port> {
        let rules = self.egress.rules().chain(self.ingress.rules());
        let named = rules.flat_map(|rule| &rule.ports);
        let mut ranges =
            Vec::from_iter(named.filter_map(|own| own.resolve(self.destination.ports())));
        ranges.extend(
            asked
                .0
                .iter()
                .map(|span| (span.protocol, span.ports.clone())),
        );
        let has_proxy = |end: End<'_>| {
            end.node()
                .is_some_and(|own| own.is_in_mesh() || own.member.is_in_doubt)
        };
        if let End::Node(node) = self.destination
            && (has_proxy(self.destination) || has_proxy(self.source))
        {
            let tests = node.authorizer.policies.iter().flat_map(|own| own.tests());
            let values = tests
                .filter(|test| test.attribute == Attribute::Port)
                .flat_map(|test| &test.values);
            let skipped = self
                .source
                .node()
                .and_then(|own| own.pod().annotation(EXCLUDED_OUT));
            let numbers = values
                .filter_map(|value| value.parse().ok())
                .chain(node.member.named_ports())
                .chain(listed_ports(skipped))
                .chain([TUNNEL.number]);
            let ports = numbers.map(Port::tcp).chain(node.declared_ports());
            let ports = ports.filter(|port| !PROXY_PORTS.contains(&port.number));
            ranges.extend(ports.map(|port| (port.protocol, port.number..=port.number)));
        }
        let mut starts = BTreeSet::from(Protocol::ALL.map(|protocol| Port::new(1, protocol)));
        for (protocol, range) in ranges.into_iter().filter(|(_, range)| *range.start() > 0) {
            let edges = [Some(*range.start()), range.end().checked_add(1)];
            starts.extend(
                edges
                    .into_iter()
                    .flatten()
                    .map(|own| Port::new(own, protocol)),
            );
        }
        starts
    }
}

impl Span {
    pub fn is_unconditional(&self) -> bool {
        self.allowed == Truth::Yes && self.conditions.is_empty()
    }

    pub fn has_terms_of(&self, other: &Self) -> bool {
        self.allowed == other.allowed && self.conditions == other.conditions
    }
}

/// With NetworkPolicy's names, and without what goes without saying.
impl Serialize for Span {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_map(None)?;
        fields.serialize_entry("protocol", &self.protocol)?;
        if self.ports != ALL_PORTS {
            fields.serialize_entry("port", self.ports.start())?;
        }
        if self.ports != ALL_PORTS && self.ports.len() > 1 {
            fields.serialize_entry("endPort", self.ports.end())?;
        }
        if !self.conditions.is_empty() {
            fields.serialize_entry("conditions", &self.conditions)?;
        }
        if let Truth::Unknown(gap) = &self.allowed {
            fields.serialize_entry("unknown", gap)?;
        }
        fields.end()
    }
}

impl Access {
    /// These ports, on no condition.
    pub fn of(ranges: impl IntoIterator<Item = (Protocol, RangeInclusive<u16>)>) -> Self {
        let mut ranges = Vec::from_iter(ranges);
        ranges.sort_by_key(|(protocol, ports)| (*protocol, *ports.start()));
        let span = |(protocol, ports)| Span {
            protocol,
            ports,
            allowed: Truth::Yes,
            conditions: Vec::new(),
        };
        Self(ranges.into_iter().map(span).collect())
    }

    pub fn everything() -> Self {
        Self::of(Protocol::ALL.map(|protocol| (protocol, ALL_PORTS)))
    }

    fn has(&self, port: Port) -> bool {
        let mut spans = self.0.iter();
        spans.any(|span| span.protocol == port.protocol && span.ports.contains(&port.number))
    }

    /// The part of it on the other's ports.
    pub fn within(&self, other: &Self) -> Self {
        self.without(&self.without(other, |_, _| true), |_, _| true)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn allowed(&self) -> Truth {
        let truths = self.0.iter().map(|span| &span.allowed);
        truths.max().cloned().unwrap_or(Truth::No)
    }

    pub fn port_count(&self) -> usize {
        self.0.iter().map(|span| span.ports.len()).sum()
    }

    fn push(&mut self, span: Span) {
        match self.0.last_mut() {
            Some(last)
                if last.protocol == span.protocol
                    && last.ports.end().checked_add(1) == Some(*span.ports.start())
                    && last.has_terms_of(&span) =>
            {
                last.ports = *last.ports.start()..=*span.ports.end();
            }
            _ => self.0.push(span),
        }
    }

    /// What is left once each span has lost the ports of the other's spans that `covers` it.
    pub fn without(&self, other: &Self, covers: impl Fn(&Span, &Span) -> bool) -> Self {
        let mut rest = Self::default();
        for span in &self.0 {
            let mut next = u32::from(*span.ports.start());
            let mut keep_until = |end: u32, next: u32| {
                let last = end.min(u32::from(*span.ports.end()) + 1).saturating_sub(1);
                if let (true, Ok(first), Ok(last)) =
                    (next <= last, next.try_into(), last.try_into())
                {
                    rest.push(Span {
                        ports: first..=last,
                        ..span.clone()
                    });
                }
            };
            let holes = other.0.iter();
            for hole in holes.filter(|own| own.protocol == span.protocol && covers(own, span)) {
                keep_until(u32::from(*hole.ports.start()), next);
                next = next.max(u32::from(*hole.ports.end()) + 1);
            }
            keep_until(u32::MAX, next);
        }
        rest
    }

    /// Whether it has all that the other has, on terms as good.
    pub fn includes(&self, other: &Self) -> bool {
        let covers = |own: &Span, theirs: &Span| own.is_unconditional() || own.has_terms_of(theirs);
        other.without(self, covers).is_empty()
    }

    /// The spans that have the same terms, each group with its ports in words.
    pub fn by_terms(&self) -> Vec<(String, &Span)> {
        let mut groups: Vec<Vec<&Span>> = Vec::new();
        for span in &self.0 {
            match groups.iter_mut().find(|group| group[0].has_terms_of(span)) {
                Some(group) => group.push(span),
                None => groups.push(vec![span]),
            }
        }
        groups
            .iter()
            .map(|group| (show_ports(group), group[0]))
            .collect()
    }
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&show_ports(&Vec::from_iter(&self.0)))
    }
}

fn show_ports(spans: &[&Span]) -> String {
    if spans.iter().filter(|span| span.ports == ALL_PORTS).count() == Protocol::ALL.len() {
        return "any port".into();
    }
    let of_protocol = |spans: &[&Span]| {
        let show = |span: &&Span| Ports::Range(span.protocol, span.ports.clone()).to_string();
        let is_nearly_all =
            spans.iter().map(|span| span.ports.len()).sum::<usize>() > ALL_PORTS.len() - 100;
        if !is_nearly_all {
            return join(spans.iter().map(show), ", ");
        }
        let all = Ports::Range(spans[0].protocol, ALL_PORTS);
        let is_missing = |port: &u16| !spans.iter().any(|span| span.ports.contains(port));
        let ends = spans
            .iter()
            .filter_map(|span| span.ports.end().checked_add(1));
        let missing = [1]
            .into_iter()
            .chain(ends)
            .flat_map(|first| (first..=u16::MAX).take_while(is_missing));
        match join(missing, ", ") {
            none if none.is_empty() => all.to_string(),
            missing => format!("{all} but {missing}"),
        }
    };
    let by_protocol = spans.chunk_by(|one, other| one.protocol == other.protocol);
    join(by_protocol.map(of_protocol), ", ")
}
