//! `inforce can-reach`.

use anyhow::{Result, ensure};

use super::ENDPOINTS;
use crate::{
    base::Truth,
    cli::{
        Connection,
        load::{self, fetching},
        output::{DIM, FormatArg, Page, plain, report, styled, verdict},
        settings,
    },
    model::port::{Port, Protocol},
    policy::mesh::authorization::{Request, Token},
    reach,
    report::reach::{Answer, Endpoint, Question, Route, can_reach},
    snapshot::Scope,
};

/// Whether a connection or a request gets through NetworkPolicy, mTLS and authorization, and why
#[derive(clap::Args)]
#[command(after_help = format!("{ENDPOINTS}

With --method and --path the request is complete: a header or a token that is not given is absent.

Examples:
  inforce can-reach -n shop deploy/web svc/api --port 80
  inforce can-reach shop/deploy/web api.shop --method GET --path /orders
  inforce can-reach shop/deploy/web 203.0.113.7 --port 443 --from manifests/"))]
pub struct Args {
    /// The caller
    source: String,
    /// What it connects to
    destination: String,
    /// The Service's port, or else the one that the pod is reached on [default: the only one]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    port: Option<u16>,
    /// TCP, UDP or SCTP [default: TCP, or what the Service's port has]
    #[arg(long)]
    protocol: Option<Protocol>,
    /// The caller does not use mTLS, as when a sidecar dials a pod's address
    #[arg(long)]
    plaintext: bool,
    #[command(flatten)]
    load: load::Args,
    #[command(flatten)]
    output: FormatArg,
    #[command(flatten)]
    request: RequestArgs,
    #[command(flatten)]
    settings: settings::Args,
}

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "The HTTP request")]
struct RequestArgs {
    /// Such as GET
    #[arg(long)]
    method: Option<String>,
    /// Such as /orders
    #[arg(long, value_parser = parse_path)]
    path: Option<String>,
    /// The Host header, with any port that is sent
    #[arg(long)]
    host: Option<String>,
    /// A header
    #[arg(long = "header", value_name = "NAME=VALUE", value_parser = parse_pair)]
    headers: Vec<(String, String)>,
    /// A token with a valid signature
    #[arg(long, value_name = "ISSUER/SUBJECT", value_parser = parse_principal)]
    request_principal: Option<(String, String)>,
    /// A claim of that token. Repeat a name for a list, and write a nested one with dots
    #[arg(long = "claim", value_name = "NAME=VALUE", value_parser = parse_pair, requires = "request_principal")]
    claims: Vec<(String, String)>,
}

fn parse_path(text: &str) -> Result<String, &'static str> {
    text.starts_with('/')
        .then(|| text.into())
        .ok_or("a path starts with /")
}

fn parse_pair(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write NAME=VALUE")?;
    Ok((name.into(), value.into()))
}

fn parse_principal(text: &str) -> Result<(String, String), &'static str> {
    let (issuer, subject) = text.rsplit_once('/').ok_or("write ISSUER/SUBJECT")?;
    Ok((issuer.into(), subject.into()))
}

impl From<RequestArgs> for Request {
    fn from(args: RequestArgs) -> Self {
        Self {
            method: args.method,
            path: args.path,
            host: args.host,
            headers: args.headers,
            token: args.request_principal.map(|(issuer, subject)| Token {
                issuer,
                subject,
                claims: args.claims,
            }),
        }
    }
}

pub async fn run(args: Args, connection: &Connection) -> Result<Truth> {
    let inputs = reach::command_inputs();
    let (mut loader, namespace) = args
        .load
        .open(connection, args.settings.get(), &inputs.kinds())
        .await?;
    let parse = |text| Endpoint::parse(text, &namespace, &loader.snapshot.catalog);
    let question = Question {
        source: parse(&args.source)?,
        destination: parse(&args.destination)?,
        port: args.port,
        protocol: args.protocol,
        request: args.request.into(),
        is_plaintext: args.plaintext,
    };
    ensure!(
        !question.request.is_http() || args.protocol.is_none_or(|own| own == Protocol::Tcp),
        "an HTTP request needs TCP"
    );
    let names = [&question.source, &question.destination].map(Endpoint::namespace);
    for name in names.into_iter().flatten() {
        // What is missing of a namespace shows in the layers that rest on it.
        fetching(load::read_namespaces(&mut loader, &Scope::of(name))).await?;
    }
    if let Some(name) = names.into_iter().flatten().last() {
        loader.follow_revision(name).await;
    }
    fetching(loader.need(|snapshot| {
        let names = names.into_iter().flatten();
        names
            .flat_map(|name| inputs.selections(snapshot, name))
            .collect()
    }))
    .await;
    let answer = can_reach(&loader.snapshot, &question)?;
    report(args.output.format, &answer, &answer.gaps, |page| {
        draw(page, &answer)
    })?;
    Ok(answer.allowed)
}

fn draw(page: &mut Page, answer: &Answer) {
    let verb = match answer.allowed.known() {
        Some(true) => "can",
        Some(false) => "cannot",
        None => "may or may not",
    };
    let port = Port::new(answer.port, answer.protocol);
    page.line([
        verdict(answer.allowed.known(), "yes", "no"),
        plain(format_args!(
            ": {} {verb} reach {} on {port}",
            answer.source, answer.destination
        )),
    ]);
    for route in &answer.routes {
        let is_as_asked =
            (&route.source, &route.destination) == (&answer.source, &answer.destination);
        if !is_as_asked || answer.routes.len() > 1 {
            page.section(format_args!(
                "From {} to {}, port {}",
                route.source, route.destination, route.port
            ));
        }
        draw_layers(page, route);
    }
    for note in &answer.notes {
        page.note(note);
    }
}

fn draw_layers(page: &mut Page, route: &Route) {
    for (name, layer) in route.layers.named() {
        let word = verdict(layer.allowed.known(), "passes", "refuses");
        page.row([plain(format_args!("  {name}")), word, plain(&layer.reason)]);
        if let Some(miss) = &layer.nearest_miss {
            page.row([plain(""), styled(DIM, "nearest"), plain(miss)]);
        }
    }
}
