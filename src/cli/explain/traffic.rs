//! The part of `explain` that is about the mesh and the network.

use super::draw::{indented, section};
use crate::{
    base::{
        Labels, selects, show_labels,
        text::{counted, join},
    },
    cli::output::{BAD, BOLD, Cell, DIM, GOOD, ODD, Page, plain, styled},
    crd::effective_policy::{
        Attached, DataPlane, Effect, Isolation, MeshWorkload, Mode, Mtls, MtlsSummary, Network,
    },
    policy::mesh::chain::{Level, Step},
    report::explain::Explained,
};

const SHOWN_WORKLOADS: usize = 20;

pub fn draw(page: &mut Page, explained: &Explained, has_istio: bool) {
    mtls(page, explained, has_istio);
    let status = &explained.status;
    if has_istio {
        authorization(page, explained);
    }
    let asked = explained.labels.len();
    let [open_in, open_out] = explained.open_pods;
    network(page, "Ingress", status.ingress.as_ref(), open_in, asked);
    network(page, "Egress", status.egress.as_ref(), open_out, asked);
}

/// Of the kinds of pod that were `asked` about, no policy selects the `open` ones.
fn network(page: &mut Page, title: &str, network: Option<&Network>, open: usize, asked: usize) {
    let Some(network) = network else {
        return page.section(format_args!("{title}: could not tell"));
    };
    let state = match network.isolation {
        Isolation::Unknown => "could not tell",
        isolation if asked == 0 || isolation == Isolation::Open => isolation.words(),
        _ if open == asked => Isolation::Open.words(),
        _ if open > 0 => Isolation::PartlyIsolated.words(),
        _ => "isolated",
    };
    page.section(format_args!("{title}: {state}"));
    if let Some(why) = &network.reason {
        page.line([indented(why)]);
    }
    for policy in &network.policies {
        let pods = if policy.selector.is_empty() {
            "every pod"
        } else {
            &policy.selector
        };
        let mut allows = policy.allows.iter().map(|rule| format!("allows {rule}"));
        let first = allows.next().unwrap_or_else(|| "allows nothing".into());
        page.row([
            indented(format_args!("NetworkPolicy {}", policy.name)),
            plain(pods),
            plain(first),
        ]);
        for rule in allows {
            page.row([plain(""), plain(""), plain(rule)]);
        }
    }
}

fn authorization(page: &mut Page, explained: &Explained) {
    let status = &explained.status;
    let mut policies = Vec::from_iter(&status.attached);
    policies.retain(|policy| is_about(explained, |pod| selects(&policy.selector, pod)));
    let is_outside = |workload: &MeshWorkload| workload.mtls == MtlsSummary::None;
    let asked = &explained.workloads;
    let state = match &status.authorization {
        None if policies.is_empty() => return,
        None => "could not tell",
        Some(_) if !asked.is_empty() && asked.iter().all(is_outside) => "none outside the mesh",
        Some(_) if policies.is_empty() => Effect::AllowsAll.words(),
        Some(own) if !explained.labels.is_empty() => own.effect.words(),
        Some(_) => &status.summary.authorization,
    };
    page.section(format_args!("Authorization: {state}"));
    for policy in policies {
        attached(page, policy);
    }
}

/// Whether a policy that selects such pods concerns those that were asked about.
fn is_about(explained: &Explained, selects: impl Fn(&Labels) -> bool) -> bool {
    explained.labels.is_empty() || explained.labels.iter().any(selects)
}

pub fn mode(mode: Mode) -> Cell {
    let style = match mode {
        Mode::Disable => BAD,
        Mode::Permissive => ODD,
        Mode::Strict => GOOD,
    };
    styled(style, mode)
}

fn mtls(page: &mut Page, explained: &Explained, has_istio: bool) {
    let names = explained.workloads.iter().map(|workload| &workload.name);
    let subject = match explained.labels.first() {
        _ if !explained.workloads.is_empty() => format!(" for {}", join(names, ", ")),
        Some(labels) if !labels.is_empty() => format!(" for {}", show_labels(labels)),
        _ => String::new(),
    };
    let title = styled(
        BOLD,
        format_args!("mTLS in {}{subject}: ", explained.namespace),
    );
    if !has_istio {
        return page.line([title, plain("none; the files show no sign of Istio")]);
    }
    let Some(mtls) = &explained.status.mtls else {
        let why = if explained.status.summary.mtls == MtlsSummary::Unknown {
            styled(ODD, "could not tell")
        } else if explained.is_undiscovered {
            plain("none; it is outside the mesh's discoverySelectors")
        } else {
            plain("none; Istio is not installed")
        };
        return page.line([title, why]);
    };
    let source = match &mtls.source {
        Some(policy) => plain(format_args!(", from {policy}")),
        None => plain(", Istio's default"),
    };
    let unlike = explained
        .unlike_pods
        .iter()
        .filter(|_| !explained.labels.is_empty());
    let mut asked = explained.workloads.iter().chain(unlike);
    match asked.find(|own| matches!(own.mtls, MtlsSummary::None | MtlsSummary::Unknown)) {
        Some(workload) => {
            let word = match workload.mtls {
                MtlsSummary::None if explained.workloads == [workload.clone()] => {
                    styled(BAD, "none")
                }
                MtlsSummary::None => styled(BAD, format_args!("none for {}", workload.name)),
                _ => styled(ODD, "could not tell"),
            };
            let unmet = plain(format_args!("; policy asks for {}", mtls.mode));
            page.line([title, word, unmet, source]);
        }
        None => page.line([title, mode(mtls.mode), source]),
    }
    tree(page, &explained.chain);
    if explained.labels.is_empty() {
        coverage(page, explained);
        workloads(page, mtls);
    }
    section(page, "Workloads", explained.workloads.iter().map(member));
    let unlike = explained.unlike_pods.iter().take(SHOWN_WORKLOADS);
    section(
        page,
        "Running pods that no template describes",
        unlike.map(member),
    );
}

fn coverage(page: &mut Page, explained: &Explained) {
    let status = &explained.status;
    let Some(mesh) = status.mesh.as_ref().filter(|mesh| mesh.workload_count > 0) else {
        return;
    };
    let unknown = mesh
        .workloads
        .iter()
        .filter(|own| own.mtls == MtlsSummary::Unknown)
        .count();
    let bare = explained
        .unlike_pods
        .iter()
        .filter(|own| !own.covered)
        .count();
    let mut title = format!(
        "{} covers {} of {}",
        status.summary.mtls,
        mesh.covered_count,
        counted(mesh.workload_count, "workload")
    );
    if unknown > 0 {
        title += &format!(", and may cover {unknown} more");
    }
    if bare > 0 {
        title += &format!(", but not {}", counted(bare, "running pod"));
    }
    page.section(title);
    for workload in mesh.workloads.iter().take(SHOWN_WORKLOADS) {
        page.row(member(workload));
    }
    if let Some(rest @ 1..) = mesh.workload_count.checked_sub(SHOWN_WORKLOADS) {
        page.line([styled(
            DIM,
            format_args!("  and {rest} more; -o json lists all"),
        )]);
    }
}

fn member(workload: &MeshWorkload) -> [Cell; 4] {
    let plane = match (workload.data_plane, &workload.revision, &workload.tag) {
        (DataPlane::None, ..) if workload.mtls == MtlsSummary::Unknown => "unknown".into(),
        (DataPlane::None, ..) => "not in the mesh".into(),
        (_, Some(revision), Some(tag)) => format!("sidecar, revision {revision} (tag {tag})"),
        (_, Some(revision), None) if revision != "default" => {
            format!("sidecar, revision {revision}")
        }
        (plane, ..) => plane.to_string().to_lowercase(),
    };
    let mtls = match workload.mtls {
        MtlsSummary::Mode(own) if workload.data_plane != DataPlane::Gateway => mode(own),
        _ => plain("-"),
    };
    [
        indented(&workload.name),
        plain(plane),
        mtls,
        plain(workload.reason.as_deref().unwrap_or_default()),
    ]
}

/// Each level hangs from the one that it inherits from. Ports hang side by side from the workload.
fn tree(page: &mut Page, chain: &[Step]) {
    let mut indent = String::new();
    for (index, step) in chain.iter().enumerate() {
        let is_port = matches!(step.level, Level::Port(_));
        let is_last = index + 1 == chain.len();
        let branch = if is_port && !is_last {
            "├─"
        } else {
            "└─"
        };
        let why = match (&step.winner, step.sets) {
            (Some(winner), Some(_)) => plain(format_args!("set by {winner}")),
            (Some(winner), None) => {
                plain(format_args!("inherited: {winner} wins, and sets no mode"))
            }
            (None, _) => styled(
                DIM,
                if index == 0 {
                    "Istio's default"
                } else {
                    "inherited"
                },
            ),
        };
        page.row([
            plain(format_args!("{indent}{branch} {}", step.level)),
            mode(step.mode),
            why,
        ]);
        if !is_port {
            indent += "   ";
        }
        for loser in &step.losers {
            let stem = plain(format_args!("{indent}{}", if is_last { "" } else { "│" }));
            page.row([
                stem,
                plain(""),
                styled(DIM, format_args!("not {}: {}", loser.policy, loser.why)),
            ]);
        }
    }
}

fn workloads(page: &mut Page, mtls: &Mtls) {
    let rows = mtls.workloads.iter().map(|workload| {
        let ports = join(
            workload
                .ports
                .iter()
                .map(|port| format!("port {} {}", port.port, port.mode)),
            ", ",
        );
        [
            indented(&workload.policy),
            plain(show_labels(&workload.selector)),
            mode(workload.mode),
            plain(ports),
        ]
    });
    section(
        page,
        "Workload policies (the first that matches wins)",
        rows,
    );
}

fn attached(page: &mut Page, entry: &Attached) {
    let scope = if !entry.targets.is_empty() {
        entry.targets.join(", ")
    } else if !entry.selector.is_empty() {
        show_labels(&entry.selector)
    } else {
        "every workload".into()
    };
    let name = indented(format_args!("{} {}", entry.kind, entry.policy));
    page.row([name, plain(scope), plain(&entry.effect)]);
    for rule in &entry.rules {
        page.row([plain(""), plain(""), styled(DIM, format_args!("- {rule}"))]);
    }
}
