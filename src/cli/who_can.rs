//! `inforce who-can`.

use anyhow::Result;

use super::{
    Connection, indirect, load,
    output::{DIM, FormatArg, Page, Sorted, plain, report, styled},
    question::{What, read_rbac},
    settings::PodSecurityArgs,
};
use crate::{
    base::{
        Truth,
        text::{clip, counted, join, some_of},
    },
    report::{
        rights::RBAC_ONLY,
        who_can::{Asked, Holder, NOT_FOLLOWED, WhoCanIndirectly, who_can, who_can_indirectly},
    },
    routes::Question,
    snapshot::Scope,
    source::Loader,
};

const MAX_RULE_BYTES: usize = 60;
const SHOWN_SYNCS: usize = 3;

/// Everyone who may do something, or can obtain the right
#[derive(clap::Args)]
#[command(after_help = "\
With several verbs it lists those who have any of them. With -A it lists those who may do it in every
namespace at once, as kubectl's -A asks.

Examples:
  inforce who-can get,list,watch secrets -n shop
  inforce who-can get secrets -n shop --indirect
  inforce who-can become cluster-admin
  inforce who-can create pods --subresource exec --any-namespace
  inforce who-can delete deploy/web -n shop --from dump.yaml -o json")]
pub struct Args {
    #[command(flatten)]
    what: What,
    /// In at least one namespace
    #[arg(long, conflicts_with = "all_namespaces")]
    any_namespace: bool,
    /// List Kubernetes' own controllers one by one
    #[arg(long)]
    built_in: bool,
    #[command(flatten)]
    load: load::Args,
    #[command(flatten)]
    output: FormatArg,
    /// Also those who can obtain the right by way of other rights, each with the shortest route
    #[arg(long, help_heading = "Indirect access")]
    indirect: bool,
    #[command(flatten)]
    pod_security: PodSecurityArgs,
}

pub async fn run(args: Args, connection: &Connection) -> Result<Truth> {
    let is_indirect = args.indirect || args.what.is_cluster_admin();
    let kinds = indirect::kinds(is_indirect);
    let settings = args.pod_security.get();
    let (mut loader, namespace) = args.load.open(connection, settings, &kinds).await?;
    let mut asked = args.what.asked(&loader.snapshot.catalog, &namespace)?;
    // What belongs to no namespace is asked about as it is.
    if args.any_namespace && asked.namespace.as_ref() == Some(&namespace) {
        asked.namespace = None;
    }
    if is_indirect {
        indirectly(&args, &mut loader, &asked).await
    } else {
        directly(&args, &mut loader, &asked).await
    }
}

async fn directly(args: &Args, loader: &mut Loader, asked: &Asked) -> Result<Truth> {
    let scope = asked.namespace.as_deref().map_or(Scope::All, Scope::of);
    let gaps = read_rbac(loader, &scope).await;
    let answer = who_can(&loader.snapshot.rbac, asked);
    report(args.output.format, Sorted(&answer), &gaps, |page| {
        page.section(format_args!("Who may {asked}"));
        draw_holders(page, &answer.subjects, args.built_in);
        if !answer.named_only.is_empty() {
            page.section("For named objects only");
            draw_holders(page, &answer.named_only, args.built_in);
        }
        page.note(RBAC_ONLY);
    })?;
    Ok(Truth::from(!answer.subjects.is_empty()).unless(&gaps))
}

fn draw_holders(page: &mut Page, holders: &[Holder<'_>], shows_built_in: bool) {
    let (shown, folded): (Vec<_>, Vec<_>) =
        (holders.iter()).partition(|holder| shows_built_in || !holder.built_in);
    if !shown.is_empty() {
        page.header(["SUBJECT", "BINDING", "ROLE", "RULE"]);
    }
    for holder in shown {
        let verbs = match join(&holder.verbs, ",") {
            verbs if verbs.is_empty() => verbs,
            verbs => format!(" ({verbs})"),
        };
        for grant in &holder.grants {
            page.row([
                plain(format_args!("{}{verbs}", grant.subject)),
                plain(&grant.binding),
                plain(&grant.role),
                plain(clip(&grant.rule.to_string(), MAX_RULE_BYTES)),
            ]);
        }
    }
    draw_folded(page, folded.len());
}

fn draw_folded(page: &mut Page, count: usize) {
    if count > 0 {
        let subjects = counted(count, "subject");
        let text = format!("Kubernetes itself: {subjects}, which --built-in lists");
        page.line([styled(DIM, text)]);
    }
}

async fn indirectly(args: &Args, loader: &mut Loader, asked: &Asked) -> Result<Truth> {
    let gaps = indirect::read(loader, asked).await;
    if let Some(namespace) = asked.namespace.as_deref().filter(|own| !own.is_empty()) {
        load::read_namespaces(loader, &Scope::of(namespace)).await?;
    }
    let question = Question {
        snapshot: &loader.snapshot,
        goal: &asked.goal,
    };
    let holders = question.holders(asked.namespace.as_deref());
    let answer = who_can_indirectly(&loader.snapshot, asked, &holders);
    report(args.output.format, Sorted(&answer), &gaps, |page| {
        page.section(format_args!("Who can {asked}, directly or not"));
        draw_routes(page, &answer, args.built_in);
    })?;
    Ok(Truth::from(!answer.subjects.is_empty()).unless(&gaps))
}

fn draw_routes(page: &mut Page, answer: &WhoCanIndirectly, shows_built_in: bool) {
    let (shown, folded): (Vec<_>, Vec<_>) =
        (answer.subjects.iter()).partition(|route| shows_built_in || !route.built_in);
    for route in &shown {
        indirect::draw_route(page, &route.subject, &route.path);
    }
    draw_folded(page, folded.len());
    let synced = shown.iter().filter(|route| !route.used_by.is_empty());
    for (index, route) in synced.enumerate() {
        if index == 0 {
            page.section("So can whoever changes what these sync");
        }
        let syncs = some_of(&route.used_by, SHOWN_SYNCS, ", ");
        page.row([plain(syncs), plain(format_args!("as {}", route.subject))]);
    }
    for note in &answer.notes {
        page.note(note);
    }
    page.note(NOT_FOLLOWED);
}
