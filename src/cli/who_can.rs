//! `inforce who-can`.

use anyhow::Result;

use super::{
    Connection, load,
    output::{FormatArg, Sorted, plain, report},
    question::{What, read_rbac},
};
use crate::{
    base::{Truth, text::clip},
    model::Settings,
    report::rights::{RBAC_ONLY, who_can},
    snapshot::{RBAC, Scope},
};

const MAX_RULE_BYTES: usize = 60;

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
    load: load::Args,
    #[command(flatten)]
    output: FormatArg,
}

pub async fn run(args: Args, connection: &Connection) -> Result<Truth> {
    let (mut loader, namespace) = args
        .load
        .open(connection, Settings::default(), &RBAC)
        .await?;
    let action = args.what.action(&loader.snapshot.catalog, &namespace)?;
    let gaps = read_rbac(&mut loader, &Scope::of(&action.namespace)).await;
    let answer = who_can(&loader.snapshot.rbac, &action);
    report(args.output.format, Sorted(&answer), &gaps, |page| {
        page.section(format_args!("Who may {action}"));
        page.header(["SUBJECT", "BINDING", "ROLE", "RULE"]);
        for grant in answer.subjects.iter().flat_map(|holder| &holder.grants) {
            let rule = clip(&grant.rule.to_string(), MAX_RULE_BYTES);
            page.row([
                plain(grant.subject),
                plain(&grant.binding),
                plain(&grant.role),
                plain(rule),
            ]);
        }
        page.note(RBAC_ONLY);
    })?;
    Ok(Truth::from(!answer.subjects.is_empty()).unless(&gaps))
}
