//! `inforce who-can-reach`.

use anyhow::Result;

use super::{ENDPOINTS, diagram};
use crate::{
    base::{Gaps, Truth, text::counted},
    cli::{
        Connection,
        load::{self, fetching},
        output::{self, DIM, ODD, Page, plain, styled},
        settings,
    },
    model::port::Protocol,
    policy::mesh::INJECTORS,
    reach,
    report::reach::{self as listing, Connections, Destinations, Endpoint, Filter, who_can_reach},
    snapshot::Scope,
};

/// The table has one row for a namespace of at least so many workloads, if they all fare alike.
const FOLDED_FROM: usize = 5;

/// Everyone who can connect to a workload or a Service, on which ports and on what conditions
#[derive(clap::Args)]
#[command(after_help = format!("{ENDPOINTS}

The source * is every workload, and external is any address outside the cluster.

Examples:
  inforce who-can-reach -n shop svc/db
  inforce who-can-reach -n shop -o mermaid
  inforce who-can-reach -A --from manifests/ -o dot | dot -Tsvg > graph.svg"))]
pub struct Args {
    /// What is connected to [default: every workload of the namespace]
    #[arg(conflicts_with = "all_namespaces")]
    destination: Option<String>,
    /// Every workload of every namespace
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
    /// Only this port: the Service's, or else the one that the pod is reached on
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    port: Option<u16>,
    /// Only TCP, UDP or SCTP
    #[arg(long)]
    protocol: Option<Protocol>,
    #[command(flatten)]
    load: load::Args,
    /// The output format
    #[arg(
        short,
        long,
        value_enum,
        value_name = "FORMAT",
        default_value = "table"
    )]
    output: Format,
    #[command(flatten)]
    settings: settings::Args,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    Json,
    Yaml,
    Mermaid,
    Dot,
}

pub async fn run(args: Args, connection: &Connection) -> Result<Truth> {
    let kinds = reach::command_inputs().kinds();
    let (mut loader, namespace) = args
        .load
        .open(connection, args.settings.get(), &kinds)
        .await?;
    let destinations = match &args.destination {
        Some(text) => {
            Destinations::One(Endpoint::parse(text, &namespace, &loader.snapshot.catalog)?)
        }
        None if args.all_namespaces => Destinations::All,
        None => Destinations::Namespace(namespace),
    };
    // A caller may be anywhere.
    fetching(loader.need(|_| kinds.iter().map(|&kind| (kind, Scope::All)).collect())).await;
    if let Some(name) = destinations.namespace() {
        load::read_namespaces(&mut loader, &Scope::of(name)).await?;
        loader.follow_revision(name).await;
    }
    let snapshot = &loader.snapshot;
    // Where the tags matter, the connections say so.
    let gaps = &snapshot.gaps(&kinds, &Scope::All) - &snapshot.refusals([INJECTORS.kind()]);
    let gaps = &gaps | &*snapshot.unparsed;
    let filter = Filter {
        port: args.port,
        protocol: args.protocol,
    };
    let found = who_can_reach(snapshot, &destinations, filter)?;
    print(args.output, &found, &gaps)?;
    let best = found.connections.iter().map(|own| &own.allowed).max();
    Ok(best.cloned().unwrap_or(Truth::No).unless(&gaps))
}

fn print(format: Format, found: &Connections, gaps: &Gaps) -> Result<()> {
    let diagram = |text: String| {
        output::incomplete(gaps);
        output::print(&text)
    };
    let format = match format {
        Format::Mermaid => return diagram(diagram::mermaid(found, gaps)),
        Format::Dot => return diagram(diagram::dot(found, gaps)),
        Format::Table => output::Format::Table,
        Format::Json => output::Format::Json,
        Format::Yaml => output::Format::Yaml,
    };
    output::report(format, found, gaps, |page| table(page, found))
}

fn table(page: &mut Page, found: &Connections) {
    if found.connections.is_empty() && found.unreachable.is_empty() {
        return page.line([plain("There is no workload here.")]);
    }
    page.header(["DESTINATION", "SOURCE", "PORTS", "CONDITIONS"]);
    let is_same_place = |one: &listing::Connection, other: &listing::Connection| {
        one.destination == other.destination && namespace(&one.source) == namespace(&other.source)
    };
    for rows in found.connections.chunk_by(is_same_place) {
        let first = &rows[0];
        let place = namespace(&first.source);
        let size = found.sizes.get(place).copied().unwrap_or_default();
        let others = size.saturating_sub(usize::from(namespace(&first.destination) == place));
        if rows.len() == others
            && others >= FOLDED_FROM
            && rows.iter().all(|own| own.ports == first.ports)
        {
            row(
                page,
                first,
                &format!("{place}/* ({})", counted(others, "workload")),
            );
        } else {
            rows.iter().for_each(|own| row(page, own, &own.source));
        }
    }
    for destination in &found.unreachable {
        page.row([
            plain(destination),
            styled(DIM, "nobody"),
            plain("-"),
            plain("-"),
        ]);
    }
    for note in &found.notes {
        page.note(note);
    }
}

fn namespace(name: &str) -> &str {
    name.split('/').next().unwrap_or_default()
}

fn row(page: &mut Page, connection: &listing::Connection, source: &str) {
    let place = if connection.in_cluster_only {
        " (in the cluster)"
    } else {
        ""
    };
    for (ports, terms) in connection.ports.by_terms() {
        let conditions = terms.conditions.join("; ");
        page.row([
            plain(&connection.destination),
            plain(format_args!("{source}{place}")),
            plain(ports),
            match &terms.allowed {
                Truth::Unknown(gap) => styled(
                    ODD,
                    format!("unknown: {gap}; {conditions}").trim_end_matches("; "),
                ),
                _ if conditions.is_empty() => plain("-"),
                _ => plain(conditions),
            },
        ]);
    }
}
