//! Connections as a graph, in Mermaid and in DOT. Nodes are numbered, so a name is only ever a label.

use std::collections::BTreeMap;

use crate::{
    base::{
        Gaps,
        text::{clip, escape_controls, join},
    },
    report::reach::{Connection, Connections, EVERYONE},
};

const MAX_LABEL_BYTES: usize = 100;
const INCOMPLETE: &str = "incomplete: some objects could not be read";

struct Graph<'a> {
    /// By namespace, which is empty for what is in none: each node's number and label.
    groups: BTreeMap<&'a str, Vec<(usize, &'a str)>>,
    edges: Vec<Edge>,
}

struct Edge {
    ends: [usize; 2],
    label: String,
    is_certain: bool,
}

impl<'a> Graph<'a> {
    fn new(found: &'a Connections, gaps: &Gaps) -> Self {
        let mut numbers: BTreeMap<&str, usize> = BTreeMap::new();
        let mut number = |name: &'a str| {
            let next = numbers.len();
            *numbers.entry(name).or_insert(next)
        };
        let edges = Vec::from_iter(found.connections.iter().map(|connection| Edge {
            ends: [number(source(connection)), number(&connection.destination)],
            label: label(connection),
            is_certain: connection.allowed.known().is_some(),
        }));
        let alone = found.unreachable.iter().map(|name| &**name);
        for name in alone.chain((!gaps.is_empty()).then_some(INCOMPLETE)) {
            number(name);
        }
        let mut groups: BTreeMap<&str, Vec<_>> = BTreeMap::new();
        for (name, number) in numbers {
            let workload = name
                .split_once('/')
                .filter(|(own, _)| found.sizes.contains_key(*own));
            let (namespace, label) = workload.unwrap_or(("", name));
            groups.entry(namespace).or_default().push((number, label));
        }
        Self { groups, edges }
    }
}

fn source(connection: &Connection) -> &str {
    match &*connection.source {
        EVERYONE if connection.in_cluster_only => "any workload",
        EVERYONE => "anyone",
        name => name,
    }
}

fn label(connection: &Connection) -> String {
    let parts = connection
        .ports
        .by_terms()
        .into_iter()
        .map(|(ports, terms)| {
            let doubt = terms.allowed.known().map_or("?", |_| "");
            match &terms.conditions[..] {
                [] => format!("{ports}{doubt}"),
                conditions => format!("{ports}{doubt}: {}", conditions.join("; ")),
            }
        });
    clip(&join(parts, "; "), MAX_LABEL_BYTES)
}

pub fn mermaid(found: &Connections, gaps: &Gaps) -> String {
    // Mermaid reads Markdown and HTML inside quotes, but not in an entity.
    let quote = |text: &str| {
        let entity = |letter: char| match letter.is_alphanumeric() || " /.,-?".contains(letter) {
            true => letter.to_string(),
            false => format!("#{};", u32::from(letter)),
        };
        format!(
            "\"{}\"",
            String::from_iter(escape_controls(text).chars().map(entity))
        )
    };
    let graph = Graph::new(found, gaps);
    let mut lines = vec!["flowchart LR".to_owned()];
    for (position, (namespace, nodes)) in graph.groups.iter().enumerate() {
        let nodes = nodes
            .iter()
            .map(|(number, label)| format!("n{number}[{}]", quote(label)));
        if namespace.is_empty() {
            lines.extend(nodes.map(|node| format!("  {node}")));
        } else {
            lines.push(format!("  subgraph g{position}[{}]", quote(namespace)));
            lines.extend(nodes.map(|node| format!("    {node}")));
            lines.push("  end".into());
        }
    }
    for Edge {
        ends: [from, to],
        label,
        is_certain,
    } in &graph.edges
    {
        let arrow = if *is_certain { "-->" } else { "-.->" };
        lines.push(format!("  n{from} {arrow}|{}| n{to}", quote(label)));
    }
    lines.join("\n") + "\n"
}

pub fn dot(found: &Connections, gaps: &Gaps) -> String {
    let quote = |text: &str| {
        let text = escape_controls(text)
            .replace('\\', "\\\\")
            .replace('"', "\\\"");
        format!("\"{}\"", text.replace('&', "&amp;"))
    };
    let graph = Graph::new(found, gaps);
    let mut lines =
        Vec::from(["digraph {", "  rankdir=LR", "  node [shape=box]"].map(String::from));
    for (position, (namespace, nodes)) in graph.groups.iter().enumerate() {
        let nodes = nodes
            .iter()
            .map(|(number, label)| format!("n{number} [label={}]", quote(label)));
        if namespace.is_empty() {
            lines.extend(nodes.map(|node| format!("  {node}")));
        } else {
            lines.push(format!("  subgraph cluster_{position} {{"));
            lines.push(format!("    label={}", quote(namespace)));
            lines.extend(nodes.map(|node| format!("    {node}")));
            lines.push("  }".into());
        }
    }
    for Edge {
        ends: [from, to],
        label,
        is_certain,
    } in &graph.edges
    {
        let style = if *is_certain { "" } else { ", style=dashed" };
        lines.push(format!(
            "  n{from} -> n{to} [label={}{style}]",
            quote(label)
        ));
    }
    lines.join("\n") + "\n}\n"
}
