//! Each namespace's connections: callers on the left, and its workloads on the right.

use std::collections::{BTreeMap, BTreeSet};

use maud::{Markup, html};

use super::{OPEN_UP_TO, text};
use crate::{
    base::{
        Truth,
        text::{clip, counted, join},
    },
    report::reach::{Connection, Connections, EVERYONE},
};

/// Of each column. `who-can-reach` lists the rest.
const MAX_ROWS: usize = 40;
/// Another namespace with more callers is drawn as one.
const MAX_CALLERS_APART: usize = 3;
const MAX_LABEL_BYTES: usize = 44;
/// So many namespaces are folded together.
const SECTION: usize = 100;
const ROW: usize = 44;
const BOX: usize = 330;
const WIDTH: usize = 900;

#[derive(Default)]
struct Diagram<'a> {
    /// The connections to each workload.
    workloads: BTreeMap<&'a str, Vec<&'a Connection>>,
}

/// `shop/deployment/web` gives `shop` and `deployment/web`.
fn split(workload: &str) -> Option<(&str, &str)> {
    workload
        .split_once('/')
        .filter(|(_, rest)| rest.contains('/') && !rest.contains(' '))
}

pub fn all(found: &Connections) -> Markup {
    let mut diagrams: BTreeMap<&str, Diagram<'_>> = BTreeMap::new();
    let reached = found
        .connections
        .iter()
        .map(|own| (&own.destination, Some(own)));
    for (destination, connection) in reached.chain(found.unreachable.iter().map(|own| (own, None)))
    {
        if let Some((namespace, workload)) = split(destination) {
            let workloads = &mut diagrams.entry(namespace).or_default().workloads;
            workloads.entry(workload).or_default().extend(connection);
        }
    }
    let diagrams = Vec::from_iter(diagrams);
    let is_open = diagrams.len() <= OPEN_UP_TO / 3;
    let draw = |section: &[(&str, Diagram<'_>)]| {
        html! {
            @for (namespace, diagram) in section { (diagram.draw(namespace, is_open)) }
        }
    };
    html! {
        @if diagrams.is_empty() {
            p { "There is no workload." }
        } @else {
            p.aside { "Who can connect to each workload. A dashed line has conditions, or could not be decided; its tooltip says which." }
        }
        @for note in &found.notes { p.aside { (text(note)) } }
        @for section in diagrams.chunks(SECTION) {
            @if let ([(first, _), .., (last, _)], true) = (section, diagrams.len() > SECTION) {
                details { summary { code { (text(first)) } " to " code { (text(last)) } } (draw(section)) }
            } @else {
                (draw(section))
            }
        }
    }
}

impl<'a> Diagram<'a> {
    fn connections(&self) -> impl Iterator<Item = &'a Connection> {
        self.workloads.values().take(MAX_ROWS).flatten().copied()
    }

    /// The label of each connection's caller, in the order of [`connections`](Self::connections).
    fn callers(&self, namespace: &str) -> Vec<String> {
        let mut by_namespace: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
        for (home, workload) in self.connections().filter_map(|own| split(&own.source)) {
            by_namespace.entry(home).or_default().insert(workload);
        }
        let label = |connection: &Connection| match split(&connection.source) {
            Some((home, workload)) if home == namespace => workload.into(),
            Some((home, _)) if by_namespace[home].len() > MAX_CALLERS_APART => {
                format!("{home}: {}", counted(by_namespace[home].len(), "workload"))
            }
            None if *connection.source == *EVERYONE && connection.in_cluster_only => {
                "* every workload".into()
            }
            None if *connection.source == *EVERYONE => "* anybody".into(),
            _ => connection.source.to_string(),
        };
        self.connections().map(label).collect()
    }

    fn draw(&self, namespace: &str, is_open: bool) -> Markup {
        let labels = self.callers(namespace);
        let callers = Vec::from_iter(BTreeSet::from_iter(&labels));
        let workloads = Vec::from_iter(self.workloads.iter().take(MAX_ROWS));
        let mut lines = BTreeMap::new();
        for (label, connection) in labels.iter().zip(self.connections()) {
            let from = callers
                .binary_search(&label)
                .ok()
                .filter(|row| *row < MAX_ROWS);
            let workload = split(&connection.destination).map(|(_, own)| own);
            let to = workloads
                .iter()
                .position(|(own, _)| Some(**own) == workload);
            lines.extend(from.zip(to).map(|ends| (ends, connection)));
        }
        let is_open_to_all =
            |own: &&Vec<&Connection>| own.iter().any(|own| *own.source == *EVERYONE);
        let open_to_all = self.workloads.values().filter(is_open_to_all).count();
        let height = callers.len().min(MAX_ROWS).max(workloads.len()) * ROW;
        html! {
            details open[is_open] {
                summary {
                    code { (text(namespace)) }
                    span.aside { (counted(self.workloads.len(), "workload")) }
                    @if open_to_all > 0 { span.tag { (open_to_all) " open to all" } }
                }
                svg viewBox={ "0 0 " (WIDTH) " " (height) } role="img" {
                    @for (&(from, to), connection) in &lines { (line(from, to, connection)) }
                    @for (row, caller) in callers.iter().take(MAX_ROWS).enumerate() { (node(0, row, caller, None)) }
                    @for (row, (workload, connections)) in workloads.iter().enumerate() {
                        (node(WIDTH - BOX, row, workload, Some(&ports(connections))))
                    }
                }
                @if callers.len().max(self.workloads.len()) > MAX_ROWS {
                    p.aside { "Only " (MAX_ROWS) " of each side are drawn. " code { "inforce who-can-reach -n " (text(namespace)) } " lists all." }
                }
            }
        }
    }
}

fn ports(connections: &[&Connection]) -> String {
    let terms = connections.iter().flat_map(|own| own.ports.by_terms());
    let ports = BTreeSet::from_iter(terms.map(|(ports, _)| ports));
    if ports.is_empty() {
        "nobody can connect".into()
    } else {
        join(ports, "; ")
    }
}

fn line(from: usize, to: usize, connection: &Connection) -> Markup {
    let terms = connection.ports.by_terms();
    let is_sure = terms.iter().all(|(_, own)| own.is_unconditional());
    let terms = terms.iter().map(|(ports, own)| match &own.allowed {
        Truth::Unknown(gap) => format!("{ports} unknown: {gap}"),
        _ => format!("{ports} {}", own.conditions.join("; ")),
    });
    let [start, end] = [from, to].map(|row| row * ROW + ROW / 2);
    let (middle, right) = (WIDTH / 2, WIDTH - BOX);
    html! {
        path.unsure[!is_sure].open[*connection.source == *EVERYONE]
            d=(format!("M{BOX} {start}C{middle} {start} {middle} {end} {right} {end}m-7 -4l7 4l-7 4")) {
            title { (text(join(terms, " / "))) }
        }
    }
}

fn node(left: usize, row: usize, label: &str, below: Option<&str>) -> Markup {
    let top = row * ROW;
    let short = |label| text(clip(label, MAX_LABEL_BYTES));
    html! {
        g {
            title { (text(label)) @if let Some(below) = below { ": " (text(below)) } }
            rect x=(left + 1) y=(top + 3) width=(BOX - 2) height=(ROW - 6) rx="5" {}
            text x=(left + 10) y=(top + if below.is_some() { 19 } else { 26 }) { (short(label)) }
            @if let Some(below) = below { text.aside x=(left + 10) y=(top + 34) { (short(below)) } }
        }
    }
}
