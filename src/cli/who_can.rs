//! `inforce who-can`.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::json;

use super::{
    Answer, Connection,
    can_i::{Shown, read_rbac},
    output::{Format, plain},
    question::What,
    report, world,
};
use crate::{
    rbac::Subject,
    snapshot::{Kind, Settings},
};

pub const RBAC_ONLY: &str =
    "This is RBAC only. Other authorizers may allow more, and the group system:masters may do anything.";

/// Everyone whom RBAC allows to do something
#[derive(clap::Args)]
#[command(after_help = "\
With -A it lists those who may do it in every namespace at once, as kubectl's -A asks.

Examples:
  inforce who-can get secrets -n shop
  inforce who-can create pods --subresource exec -A
  inforce who-can delete deploy/web -n shop --from dump.yaml -o json")]
pub struct Args {
    #[command(flatten)]
    what: What,
    #[command(flatten)]
    world: world::Args,
    #[arg(short, long, value_enum, value_name = "FORMAT", default_value = "table", help = "The output format")]
    output: Format,
}

pub async fn run(args: Args, connection: &Connection) -> Result<Answer> {
    let mut world = args.world.open(connection, Settings::default(), Kind::RBAC).await?;
    let action = args.what.action(&world)?;
    let gaps = read_rbac(&mut world, &action.namespace).await;
    let mut subjects: BTreeMap<&Subject, Vec<Shown<'_>>> = BTreeMap::new();
    world
        .snapshot
        .rbac
        .who_can(&action)
        .for_each(|grant| subjects.entry(grant.subject).or_default().push(grant.into()));
    subjects.values_mut().for_each(|grants| grants.dedup_by(|a, b| a.binding == b.binding));

    let entries = subjects
        .iter()
        .map(|(it, grants)| json!({"kind": it.kind, "name": it.name, "namespace": it.namespace, "grants": grants}));
    let data = json!({"action": action.to_string(), "subjects": entries.collect::<Vec<_>>(), "note": RBAC_ONLY});
    report(args.output, data, &gaps, |page| {
        page.section(format_args!("Who may {action}"));
        page.header(["SUBJECT", "BINDING", "ROLE", "RULE"]);
        for it in subjects.values().flatten() {
            page.row([
                plain(it.subject),
                plain(&it.binding),
                plain(&it.role),
                plain(crate::base::text::clip(&it.rule.to_string(), 60)),
            ]);
        }
        page.note(RBAC_ONLY);
    })?;
    Ok(Answer::of(Some(!subjects.is_empty()), &gaps))
}
