//! `executors` for people.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    base::{
        Gaps, Name, Truth,
        text::{counted, join, some_of},
    },
    cli::output::{BAD, DIM, ODD, Page, plain, styled, verdict},
    crd::executor::Check,
    rbac::Action,
    report::executors::{Checked, Executors, Other, State},
    snapshot::Scope,
};

const SHOWN_NAMES: usize = 3;
/// Of each sort, for one Executor. JSON has them all.
const SHOWN_LINES: usize = 12;

pub fn result(page: &mut Page, result: &Executors, scope: &Scope, gaps: &Gaps) {
    let mut executors = Vec::from_iter(&result.executors);
    // The worst come last, where the terminal shows them.
    executors.sort_by_key(|own| match own.authorized {
        Truth::Yes => 0,
        Truth::Unknown(_) => 1,
        Truth::No => 2,
    });
    result
        .without_executor
        .iter()
        .for_each(|own| other(page, own));
    executors.iter().for_each(|own| executor(page, own));
    page.section(summary(result, scope, gaps));

    let denials = executors.iter().flat_map(|own| &own.denials);
    if denials.clone().any(|own| !own.is_escalation()) {
        page.line([styled(DIM, "--fix prints the RBAC for the missing rights.")]);
    }
}

fn summary(result: &Executors, scope: &Scope, gaps: &Gaps) -> String {
    let all = result.executors.len();
    let count = |answer| {
        let executors = result.executors.iter();
        executors
            .filter(|own| own.authorized.known() == answer)
            .count()
    };
    let of_all = format!("of {}", counted(all, "executor"));
    let mut text = match (count(Some(false)), count(None), scope) {
        (.., Scope::Namespace(name)) if all == 0 => {
            format!("No executor was found in {name}; -A checks every namespace.")
        }
        _ if all == 0 => "No executor was found.".into(),
        (0, 0, _) => format!("{all} {of_all} authorized."),
        (0, unknown, _) => format!("{unknown} {of_all} could not be checked in full."),
        (denied, 0, _) => format!("{denied} {of_all} would fail."),
        (denied, unknown, _) => {
            format!("{denied} {of_all} would fail, and {unknown} could not be checked in full.")
        }
    };
    let others = &result.without_executor;
    let refused = others
        .iter()
        .filter(|own| own.state == State::NoAccount)
        .count();
    if refused > 0 {
        text += &format!(" {} cannot sync at all.", counted(refused, "Application"));
    }
    if others.len() > refused {
        text += &format!(
            " Not checked: {}.",
            counted(others.len() - refused, "other source")
        );
    }
    if !gaps.is_empty() {
        text += " There may be more.";
    }
    text
}

fn other(
    page: &mut Page,
    Other {
        source,
        state,
        reason,
    }: &Other,
) {
    let (word, how) = match state {
        State::AsController => (styled(DIM, "not checked"), ", as its controller"),
        State::OtherCluster => (styled(DIM, "not checked"), ""),
        State::NoAccount => (styled(BAD, "no account"), ""),
        State::Unknown => (styled(ODD, "unknown"), ""),
    };
    page.line([
        word,
        plain(format_args!(": {} {}{how}", source.kind, source.key)),
    ]);
    page.detail("because", reason);
}

fn executor(page: &mut Page, executor: &Checked) {
    let Checked {
        namespace,
        service_account_name: name,
        source,
        ..
    } = executor;
    let suspended = if executor.suspended {
        " (suspended)"
    } else {
        ""
    };
    page.line([
        verdict(executor.authorized.known(), "ok", "denied"),
        plain(format_args!(
            ": {} {}, as {namespace}/{name}{suspended}",
            source.kind, source.key
        )),
    ]);
    details(page, denials(&executor.denials));
    details(
        page,
        executor
            .near_misses
            .iter()
            .map(|own| ("near miss", own.clone()))
            .collect(),
    );
    let reasons: BTreeSet<String> = executor.unknowns.iter().map(Check::why_unknown).collect();
    details(
        page,
        reasons
            .into_iter()
            .map(|own| ("not checked", own))
            .collect(),
    );
}

fn details(page: &mut Page, lines: Vec<(&str, String)>) {
    for (label, text) in lines.iter().take(SHOWN_LINES) {
        page.detail(label, text);
    }
    if lines.len() > SHOWN_LINES {
        page.detail("", format_args!("and {} more", lines.len() - SHOWN_LINES));
    }
}

/// A line for each purpose and resource, with its verbs together.
fn denials(denials: &[Check]) -> Vec<(&str, String)> {
    let (escalations, requests): (Vec<_>, Vec<_>) =
        denials.iter().partition(|own| own.is_escalation());
    let mut grouped: BTreeMap<(&str, Action), [BTreeSet<&Name>; 2]> = BTreeMap::new();
    for denial in requests {
        let purpose = if denial.purpose.is_empty() {
            "access"
        } else {
            &denial.purpose
        };
        let [verbs, names] = grouped.entry((purpose, denial.target())).or_default();
        verbs.insert(&denial.verb);
        names.extend(denial.names.iter().chain([&denial.name]).filter(|own| {
            !own.is_empty() && (denial.resource != "namespaces" || **own != denial.namespace)
        }));
    }
    let requests = grouped
        .into_iter()
        .map(|((purpose, resource), [verbs, names])| {
            let action = Action {
                verb: join(verbs, ", ").into(),
                ..resource
            };
            let names = match some_of(names, SHOWN_NAMES, ", ") {
                names if names.is_empty() => names,
                names => format!(" ({names})"),
            };
            (purpose, format!("may not {action}{names}"))
        });
    let escalations = escalations.into_iter().map(|own| {
        (
            "escalation",
            own.reason
                .strip_prefix("escalation by ")
                .map_or_else(|| format!("may not {own}"), String::from),
        )
    });
    requests.chain(escalations).collect()
}
