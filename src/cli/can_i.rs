//! `inforce can-i`.

use anyhow::{Result, anyhow};
use serde::Serialize;
use serde_json::json;

use super::{
    Answer, Connection,
    output::{BAD, DIM, Format, GOOD, ODD, Page, plain, styled},
    question::{What, Who},
    report,
    world::{self, Loader},
};
use crate::{
    base::Name,
    rbac::{Grant, Identity, Question, Rule, Subject, role_title},
    snapshot::{Kind, Settings},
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
    world: world::Args,
    #[arg(short, long, value_enum, value_name = "FORMAT", default_value = "table", help = "The output format")]
    output: Format,
}

/// A grant as every command shows it.
#[derive(Serialize)]
pub struct Shown<'a> {
    /// Where it holds: empty for everywhere.
    pub namespace: &'a Name,
    pub binding: String,
    pub role: String,
    pub subject: &'a Subject,
    pub rule: &'a Rule,
}

impl<'a> From<Grant<'a>> for Shown<'a> {
    fn from(Grant { binding, subject, rule }: Grant<'a>) -> Self {
        Self {
            namespace: &binding.key.namespace,
            binding: binding.to_string(),
            role: role_title(&binding.role),
            subject,
            rule,
        }
    }
}

/// Reads the RBAC that holds in the namespace, or the cluster-wide RBAC for `""`. Returns what is missing of it.
pub async fn read_rbac(world: &mut Loader, namespace: &str) -> Vec<String> {
    let kinds = if namespace.is_empty() { &[Kind::ClusterRole, Kind::ClusterRoleBinding] } else { Kind::RBAC };
    world.need(kinds, &[namespace]).await;
    [world.broken.clone(), world.snapshot.gaps(kinds, &[namespace])].concat()
}

pub async fn run(args: Args, connection: &Connection) -> Result<Answer> {
    let mut world = args.world.open(connection, Settings::default(), Kind::RBAC).await?;
    let (who, own) = args.who.resolve(&world).await?;
    if args.list {
        return list(&args, &mut world, &who).await;
    }
    let question = Question { action: args.what.action(&world)?, who };
    let unread = read_rbac(&mut world, &question.action.namespace).await;
    let decision = world.evaluate(own, |_, oracle| oracle.ask(&question)).await?.map_err(|why| anyhow!(why))?;

    // On a cluster the answer is the server's, and RBAC only explains it.
    let mut gaps = if world.is_cluster() { Vec::new() } else { unread.clone() };
    gaps.extend(match decision.truth() {
        crate::base::Truth::Unknown(gap) => Some(gap.to_string()),
        _ => None,
    });
    let allowed = gaps.is_empty().then_some(decision.allowed());
    let mut grants: Vec<Shown<'_>> =
        world.snapshot.rbac.grants(&question).filter(|_| decision.allowed()).map(Shown::from).collect();
    grants.dedup_by(|a, b| a.binding == b.binding);
    let data = json!({
        "allowed": allowed, "denied": decision.denied(), "user": question.who.name(), "action": question.action.to_string(),
        "reason": decision.reason(), "evaluationError": decision.evaluation_error(), "grants": grants,
    });
    report(args.output, data, &gaps, |page| {
        let (style, word, may) = allowed.map_or((ODD, "unknown", "may or may not"), |yes| {
            if yes { (GOOD, "yes", "may") } else { (BAD, "no", "may not") }
        });
        page.line([styled(style, word), plain(format_args!(": {} {may} {}", question.who.subject(), question.action))]);
        for grant in &grants {
            detail(page, "binding", format_args!("{} to {}", grant.binding, grant.subject));
            detail(page, "rule", format_args!("{} in {}", grant.rule, grant.role));
        }
        match decision.reason() {
            _ if !grants.is_empty() => {}
            "" if decision.allowed() && question.who.is_privileged() => {
                detail(page, "reason", "the group system:masters may do anything")
            }
            "" if decision.allowed() => detail(page, "reason", "an authorizer other than RBAC allows it"),
            "" => detail(page, "reason", "no binding allows it"),
            reason => detail(page, "reason", reason),
        }
        decision.evaluation_error().into_iter().for_each(|error| detail(page, "error", error));
    })?;
    Ok(Answer::of(allowed, &gaps))
}

fn detail(page: &mut Page, label: &str, text: impl std::fmt::Display) {
    page.row([styled(DIM, format_args!("  {label}")), plain(text)]);
}

async fn list(args: &Args, world: &mut Loader, who: &Identity) -> Result<Answer> {
    let namespace = args.what.namespace(world).to_owned();
    let gaps = if args.what.all_namespaces {
        world.need(Kind::RBAC, &[""]).await;
        [world.broken.clone(), world.snapshot.gaps_anywhere(Kind::RBAC)].concat()
    } else {
        read_rbac(world, &namespace).await
    };
    let rbac = &world.snapshot.rbac;
    let in_scope = |scope: &str| namespace.is_empty() || scope.is_empty() || scope == namespace;
    let mut bindings: Vec<_> =
        rbac.all_bindings_for(who).filter(|(binding, _)| in_scope(&binding.key.namespace)).collect();
    bindings.sort_by_key(|(binding, _)| &binding.key);
    bindings.dedup_by_key(|(binding, _)| &binding.key);
    let grants = bindings
        .into_iter()
        .flat_map(|(binding, subject)| rbac.rules(binding).iter().map(move |rule| Grant { binding, subject, rule }));
    // URLs belong to no namespace, so a RoleBinding cannot grant them.
    let rules: Vec<Shown<'_>> =
        grants.filter(|it| it.binding.key.is_cluster() || !it.rule.resources.is_empty()).map(Shown::from).collect();
    report(args.output, json!({"user": who.name(), "groups": who.groups(), "rules": rules}), &gaps, |page| {
        for through_one in rules.chunk_by(|a, b| a.binding == b.binding) {
            let Shown { namespace, binding, role, subject, .. } = &through_one[0];
            page.section(if namespace.is_empty() { "Everywhere".into() } else { format!("In {namespace}") });
            detail(page, "through", format_args!("{binding}, which gives {role} to {subject}"));
            through_one.iter().for_each(|it| detail(page, "may", it.rule));
        }
        page.note(if who.is_privileged() {
            "The group system:masters may do anything."
        } else {
            super::who_can::RBAC_ONLY
        });
    })?;
    Ok(Answer::of(Some(true), &gaps))
}
