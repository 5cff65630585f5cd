//! `inforce can-i`.

use anyhow::Result;
use serde::Serialize;

use super::{
    Connection, indirect,
    load::{self, asking},
    output::{Format, FormatArg, Page, Sorted, plain, report, verdict},
    question::{What, Who, read_rbac},
    settings::PodSecurityArgs,
};
use crate::{
    base::{Gaps, Truth},
    rbac::{Action, Decision, Identity, Question},
    report::{
        rights::{self, CanI, Grant, RBAC_ONLY, Rights},
        who_can::{Asked, NOT_FOLLOWED, Step, without_pods},
    },
    routes::{self, Goal},
    snapshot::{Authority, Scope},
    source::Loader,
};

/// Whether a user may do something, and through which binding
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  inforce can-i update deploy/web -n shop --as system:serviceaccount:shop:deployer
  inforce can-i get pods --subresource log
  inforce can-i get secrets -n shop --as jane --indirect
  inforce can-i become cluster-admin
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
    /// Also whether the user can obtain the right by way of other rights, and how
    #[arg(long, conflicts_with = "list", help_heading = "Indirect access")]
    indirect: bool,
    #[command(flatten)]
    pod_security: PodSecurityArgs,
}

pub async fn run(args: Args, connection: &Connection) -> Result<Truth> {
    let is_indirect = args.indirect || args.what.is_cluster_admin();
    let kinds = indirect::kinds(is_indirect);
    let settings = args.pod_security.get();
    let (mut loader, namespace) = args.load.open(connection, settings, &kinds).await?;
    let (who, own) = args.who.resolve(&loader).await?;
    if args.list {
        let namespace = (!args.what.all_namespaces).then_some(namespace.as_str());
        return list(&mut loader, &who, namespace, args.output.format).await;
    }
    let action = if args.what.is_cluster_admin() {
        Action::resource("*", "*", "*")
    } else {
        args.what.action(&loader.snapshot.catalog, &namespace)?
    };
    let question = Question { action, who };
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
    if is_indirect && !decision.allowed() {
        return indirectly(&args, &mut loader, &question, &decision, gaps).await;
    }
    let answer = rights::can_i(&loader.snapshot.rbac, &question, &decision, &gaps);
    report(args.output.format, Sorted(&answer), &gaps, |page| {
        draw(page, &question, &decision, &answer)
    })?;
    Ok(answer.allowed)
}

/// For a user who does not hold the right.
async fn indirectly(
    args: &Args,
    loader: &mut Loader,
    Question { who, action }: &Question,
    decision: &Decision,
    mut gaps: Gaps,
) -> Result<Truth> {
    let asked = Asked {
        goal: if args.what.is_cluster_admin() {
            Goal::ClusterAdmin
        } else {
            Goal::Any(vec![action.clone().namespace("")])
        },
        namespace: Some(action.namespace.clone()),
    };
    gaps.extend(indirect::read(loader, &asked).await);
    let snapshot = &loader.snapshot;
    let goal = &asked.goal;
    let route = routes::Question { snapshot, goal }.route_of(who, asked.namespace.as_deref());
    // What was not read can only add routes.
    let allowed = match &route {
        Some(_) => Truth::Yes,
        None => Truth::No.unless(&gaps),
    };
    let is_partial = route
        .as_ref()
        .is_some_and(|own| goal.is_only_partly_met_by(own));
    let question = Question::new(who, action.clone());
    let mut answer = Indirectly {
        answer: rights::can_i(&snapshot.rbac, &question, decision, &gaps),
        path: route.into_iter().flatten().map(Step::from).collect(),
    };
    answer.answer.allowed = allowed.clone();
    report(args.output.format, Sorted(&answer), &gaps, |page| {
        let subject = who.subject();
        let sentence = match allowed {
            Truth::Yes if is_partial => format!(": {subject} can {asked}, but only named ones"),
            Truth::Yes => format!(": {subject} can {asked}, by this route"),
            Truth::No => format!(": {subject} cannot {asked}, directly or not"),
            Truth::Unknown(_) => format!(": no route was found by which {subject} can {asked}"),
        };
        page.line([verdict(allowed.known(), "yes", "no"), plain(sentence)]);
        if answer.path.is_empty() {
            without_pods(snapshot, &asked)
                .iter()
                .for_each(|note| page.note(note));
        } else {
            indirect::draw_route(page, &subject, &answer.path);
        }
        page.note(NOT_FOLLOWED);
    })?;
    Ok(allowed)
}

#[derive(Serialize)]
struct Indirectly<'a> {
    #[serde(flatten)]
    answer: CanI<'a>,
    path: Vec<Step>,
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
