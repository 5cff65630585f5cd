//! What `can-i`, `who-can` and `audit` share of indirect access.

use super::{
    load::fetching,
    output::{BOLD, DIM, Page, plain, styled},
};
use crate::{
    base::Gaps,
    rbac::Subject,
    report::who_can::{Asked, Step},
    routes::{self, Question, SECRETS},
    snapshot::{Kind, RBAC, Scope},
    source::Loader,
};

/// Those that are kept of `--from`.
pub fn kinds(is_indirect: bool) -> Vec<Kind> {
    if is_indirect {
        [routes::kinds(), &[SECRETS.kind()]].concat()
    } else {
        RBAC.to_vec()
    }
}

/// Reads all that a route may go through. Returns what is missing of it.
pub async fn read(loader: &mut Loader, asked: &Asked) -> Gaps {
    let everywhere = || routes::kinds().iter().map(|&kind| (kind, Scope::All));
    fetching(loader.need(|_| everywhere().collect())).await;
    if loader.snapshot.catalog.is_live() {
        let question = Question {
            snapshot: &loader.snapshot,
            goal: &asked.goal,
        };
        let secrets = question.holders(asked.namespace.as_deref()).token_secrets();
        fetching(loader.look_for(SECRETS.kind(), secrets)).await;
    }
    &loader.snapshot.gaps(routes::kinds(), &Scope::All) | &loader.snapshot.unparsed
}

/// A line for each step, and one for what is done with it.
pub fn draw_route(page: &mut Page, subject: &Subject, path: &[Step]) {
    let mut actor = None;
    for step in path {
        let mut line = match actor {
            None if step.subject == *subject => vec![styled(BOLD, subject), plain(" can ")],
            None => vec![
                styled(BOLD, subject),
                plain(format_args!(", as {}, can ", step.subject)),
            ],
            Some(last) if last == &step.subject => vec![plain("  and can ")],
            Some(_) => vec![plain(format_args!("  {} can ", step.subject))],
        };
        actor = Some(&step.subject);
        line.push(plain(&step.right));
        line.extend(
            step.binding
                .iter()
                .map(|own| styled(DIM, format_args!(" ({own})"))),
        );
        page.line(line);
        if !step.then.is_empty() {
            page.line([plain(format_args!("  and so {}", step.then))]);
        }
    }
}
