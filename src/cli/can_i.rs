//! `inforce can-i`.

use anyhow::Result;

use super::{
    Connection,
    load::{self, asking},
    output::{Format, FormatArg, Page, Sorted, plain, report, verdict},
    question::{What, Who, read_rbac},
};
use crate::{
    base::{Gaps, Truth},
    model::Settings,
    rbac::{Decision, Identity, Question},
    report::rights::{self, CanI, Grant, RBAC_ONLY, Rights},
    snapshot::{Authority, RBAC, Scope},
    source::Loader,
};

/// Whether a user may do something, and through which binding
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  inforce can-i update deploy/web -n shop --as system:serviceaccount:shop:deployer
  inforce can-i get pods --subresource log
  inforce can-i --list -A --as jane --as-group developers
  inforce can-i get secrets -n shop --as jane --from manifests/")]
pub struct Args {
    #[command(flatten)]
    what: What,
    /// List everything that RBAC allows the user
    #[arg(long, conflicts_with = "verb")]
    list: bool,
    #[command(flatten)]
    who: Who,
    #[command(flatten)]
    load: load::Args,
    #[command(flatten)]
    output: FormatArg,
}

pub async fn run(args: Args, connection: &Connection) -> Result<Truth> {
    let (mut loader, namespace) = args
        .load
        .open(connection, Settings::default(), &RBAC)
        .await?;
    let (who, own) = args.who.resolve(&loader).await?;
    if args.list {
        let namespace = (!args.what.all_namespaces).then_some(namespace.as_str());
        return list(&mut loader, &who, namespace, args.output.format).await;
    }
    let question = Question {
        action: args.what.action(&loader.snapshot.catalog, &namespace)?,
        who,
    };
    let unread = read_rbac(&mut loader, &Scope::of(&question.action.namespace)).await;
    let decision = asking(loader.evaluate(own, |oracle| oracle.ask(&question))).await??;

    // On a cluster the answer is the server's, and RBAC only explains it.
    let mut gaps = if loader.authority() == Authority::LocalRbac {
        unread
    } else {
        Gaps::new()
    };
    if let Truth::Unknown(gap) = decision.truth() {
        gaps.insert(gap);
    }
    let answer = rights::can_i(&loader.snapshot.rbac, &question, &decision, &gaps);
    report(args.output.format, Sorted(&answer), &gaps, |page| {
        draw(page, &question, &decision, &answer)
    })?;
    Ok(answer.allowed)
}

fn draw(page: &mut Page, question: &Question, decision: &Decision, answer: &CanI<'_>) {
    let may = match answer.allowed {
        Truth::Yes => "may",
        Truth::No => "may not",
        Truth::Unknown(_) => "may or may not",
    };
    let sentence = plain(format_args!(
        ": {} {may} {}",
        question.who.subject(),
        question.action
    ));
    page.line([verdict(answer.allowed.known(), "yes", "no"), sentence]);
    for grant in &answer.grants {
        page.detail(
            "binding",
            format_args!("{} to {}", grant.binding, grant.subject),
        );
        page.detail("rule", format_args!("{} in {}", grant.rule, grant.role));
    }
    if answer.grants.is_empty() {
        page.detail("reason", reason(&question.who, decision));
    }
    if let Some(error) = decision.evaluation_error() {
        page.detail("error", error);
    }
}

/// For a decision that no binding explains.
fn reason<'a>(who: &Identity, decision: &'a Decision) -> &'a str {
    match decision.reason() {
        "" if !decision.allowed() => "no binding allows it",
        "" if who.is_privileged() => "the group system:masters may do anything",
        "" => "an authorizer other than RBAC allows it",
        reason => reason,
    }
}

async fn list(
    loader: &mut Loader,
    who: &Identity,
    namespace: Option<&str>,
    format: Format,
) -> Result<Truth> {
    let gaps = read_rbac(loader, &namespace.map_or(Scope::All, Scope::of)).await;
    let rights = rights::rights(&loader.snapshot.rbac, who, namespace);
    report(format, Sorted(&rights), &gaps, |page| {
        draw_list(page, who, &rights)
    })?;
    Ok(Truth::Yes.unless(&gaps))
}

fn draw_list(page: &mut Page, who: &Identity, rights: &Rights<'_>) {
    for grants in rights.rules.chunk_by(|a, b| a.binding == b.binding) {
        let Grant {
            namespace,
            binding,
            role,
            subject,
            ..
        } = &grants[0];
        page.section(if namespace.is_empty() {
            "Everywhere".into()
        } else {
            format!("In {namespace}")
        });
        page.detail(
            "through",
            format_args!("{binding}, which gives {role} to {subject}"),
        );
        for grant in grants {
            page.detail("may", grant.rule);
        }
    }
    page.note(if who.is_privileged() {
        "The group system:masters may do anything."
    } else {
        RBAC_ONLY
    });
}
