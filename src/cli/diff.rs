//! `inforce diff`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde_json::json;

use super::{
    Answer, Connection,
    output::{self, BAD, GOOD, ODD, Page, plain, styled},
    report, world,
};
use crate::{
    base::text::{counted, escape_controls, some_of},
    manifest::applied_over,
    report::diff::{Category, Change, changes},
    snapshot::{Kind, Settings},
    yaml::Detail,
};

/// A pull request comment holds 65,536 characters.
const MAX_MARKDOWN_BYTES: usize = 60_000;

/// What applying manifests would change in effect: modes, rights, admission, executors, guardrails and findings
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  inforce diff -f change.yaml                        against the cluster
  inforce diff -f new/ --before old/                 the same, deleting what only old/ has
  inforce diff --from old/ -f new/ --prune -o markdown   two folders, with no cluster")]
pub struct Args {
    /// What would be applied: files, folders or -
    #[arg(short = 'f', long = "filename", value_name = "PATH", required = true, num_args = 1..)]
    files: Vec<PathBuf>,
    /// The files replace all of --from, so what only --from has is deleted
    #[arg(long, requires = "from", conflicts_with = "before")]
    prune: bool,
    /// The earlier version of the files; what only it has is deleted
    #[arg(long, value_name = "PATH")]
    before: Vec<PathBuf>,
    #[command(flatten)]
    world: world::Args,
    /// The output format
    #[arg(short, long, value_enum, value_name = "FORMAT", default_value = "table")]
    output: Format,
    #[command(flatten)]
    settings: Settings,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    Json,
    Yaml,
    Markdown,
}

pub async fn run(args: Args, connection: &Connection) -> Result<Answer> {
    let mut world = args.world.open(connection, args.settings.clone(), Kind::INPUTS).await?;
    let (mut input, mut earlier) =
        (world::read(&args.files, Detail::Objects).await?, world::read(&args.before, Detail::Objects).await?);
    let deletes = args.prune || !args.before.is_empty();
    ensure!(deletes || !input.manifests.is_empty() || !input.broken.is_empty(), "there is no manifest in the input");
    let catalog = input.place(&world.snapshot.catalog, &world.namespace);
    earlier.place(&catalog, &world.namespace);
    let kind_of = |it: &crate::manifest::Manifest| {
        Kind::of(it.group(), it.kind(), &it.key, &args.settings).filter(|it| Kind::INPUTS.contains(it))
    };
    input.manifests.retain(|it| kind_of(it).is_some() || it.defines().is_some());

    let touched: Vec<Kind> = input.manifests.iter().chain(&earlier.manifests).filter_map(kind_of).collect();
    world.need(&[Kind::Guardrail], &[""]).await;
    let kinds = needed(&touched, !world.snapshot.objects(Kind::Guardrail).is_empty());
    world.need(&kinds, &[""]).await;
    world.snapshot.edit(|edit| edit.aggregate());
    let mut gaps: Vec<String> =
        input.broken.iter().chain(&earlier.broken).map(ToString::to_string).chain(world.broken.clone()).collect();
    if !args.prune {
        for (live, manifest) in world.live_versions(&input.manifests).await.into_iter().zip(&mut input.manifests) {
            match live {
                Ok(live) => {
                    manifest.value =
                        live.map(|live| applied_over(&live, &manifest.value)).unwrap_or_else(|| manifest.value.take())
                }
                Err(why) => gaps.push(why),
            }
        }
    }

    let before = &world.snapshot;
    let mut base = before.clone();
    base.edit(|edit| {
        if args.prune {
            let empty = args.world.empty(args.settings.clone());
            Kind::INPUTS.iter().for_each(|&kind| edit.replace(kind, empty.objects(kind).clone().into_iter().collect()));
            // A namespace outlives the last object in it, unless its own manifest goes.
            before.namespaces().filter(|it| it.implied).for_each(|it| edit.imply(&it.name));
        }
        earlier
            .manifests
            .iter()
            .filter_map(|it| Some((kind_of(it)?, &it.key)))
            .for_each(|(kind, key)| edit.put(kind, key, None));
        // A kind whose CRD the cluster lacks is taken to arrive with the files.
        touched
            .iter()
            .filter(|&&kind| *before.state(kind) == crate::snapshot::SyncState::Absent)
            .for_each(|&kind| edit.set_state(kind, crate::snapshot::SyncState::Live));
    });
    let after = base.proposing(before, &mut input.manifests);
    // Files need not name their namespaces, so one that appears only now may well have been there all along.
    let mut before = before.clone();
    if !world.is_cluster() {
        before.edit(|edit| after.namespaces().filter(|it| it.implied).for_each(|it| edit.imply(&it.name)));
    }
    gaps.extend([&before, &after].into_iter().flat_map(|world| world.gaps_anywhere(Kind::INPUTS)));
    gaps.sort();
    gaps.dedup();

    let changes = changes(&before, &after);
    let format = match args.output {
        Format::Markdown => {
            output::print(&markdown(&changes, &gaps))?;
            return Ok(Answer::of(Some(changes.is_empty()), &gaps));
        }
        Format::Table => output::Format::Table,
        Format::Json => output::Format::Json,
        Format::Yaml => output::Format::Yaml,
    };
    report(format, json!({"changes": changes}), &gaps, |page| draw(page, &changes, gaps.is_empty()))?;
    Ok(Answer::of(Some(changes.is_empty()), &gaps))
}

/// The kinds that the touched ones can interact with. A guardrail can read anything.
fn needed(touched: &[Kind], has_guardrails: bool) -> Vec<Kind> {
    let everything = has_guardrails || touched.iter().any(|kind| matches!(kind, Kind::Namespace | Kind::Guardrail));
    let families = [&[Kind::RBAC, &[Kind::Executor]].concat(), Kind::MESH, Kind::ADMISSION];
    let affected = families.into_iter().filter(|family| everything || family.iter().any(|kind| touched.contains(kind)));
    let mut kinds: Vec<Kind> = affected.flatten().copied().chain([Kind::Namespace]).collect();
    // Kyverno's findings rest on RBAC.
    if kinds.contains(&Kind::Role) != kinds.contains(&Kind::Policy) {
        kinds.extend(if kinds.contains(&Kind::Role) {
            &[Kind::ClusterPolicy, Kind::Policy, Kind::KyvernoController][..]
        } else {
            Kind::RBAC
        });
    }
    kinds
}

/// Changes that differ only in their namespace, with those namespaces as text.
fn grouped(changes: &[Change]) -> impl Iterator<Item = (&Change, String)> {
    let groups = changes.chunk_by(|a, b| {
        (a.category, &a.subject, &a.before, &a.after) == (b.category, &b.subject, &b.before, &b.after)
    });
    groups.map(|group| {
        (
            &group[0],
            some_of(
                group.iter().map(|it| if it.namespace.is_empty() { "cluster-wide" } else { &it.namespace }),
                4,
                ", ",
            ),
        )
    })
}

fn title(category: Category) -> &'static str {
    match category {
        Category::Mtls => "mTLS",
        Category::Attached => "Attached policies",
        Category::Rights => "Rights",
        Category::Admission => "Admission",
        Category::Edited => "Edited policies",
        Category::Executor => "Executors",
        Category::Guardrail => "Guardrails",
        Category::Finding => "Findings",
    }
}

fn summary(changes: &[Change], complete: bool) -> String {
    match (changes.len(), complete) {
        (0, true) => "No change in effect.".into(),
        (count, true) => format!("{} in effect.", counted(count, "change")),
        (count, false) => format!("{} in what could be read; there may be more.", counted(count, "change")),
    }
}

fn draw(page: &mut Page, changes: &[Change], complete: bool) {
    for section in changes.chunk_by(|a, b| a.category == b.category) {
        page.section(title(section[0].category));
        for (it, places) in grouped(section) {
            let (sign, what) = match (&it.before, &it.after) {
                (Some(before), Some(after)) => (styled(ODD, "~"), format!("{before} -> {after}")),
                (Some(before), None) => (styled(BAD, "-"), before.clone()),
                (None, after) => (styled(GOOD, "+"), after.clone().unwrap_or_default()),
            };
            page.row([sign, plain(places), plain(&it.subject), plain(what)]);
        }
    }
    page.note(summary(changes, complete));
}

/// Text in a code span, where nothing is markup, a mention or a link.
fn code(text: &str) -> String {
    if text.is_empty() {
        String::new()
    } else {
        format!("` {} `", escape_controls(text).replace('`', "'").replace('\\', "⧵").replace('|', "¦"))
    }
}

fn markdown(changes: &[Change], gaps: &[String]) -> String {
    let mut page = format!("### inforce: {}\n", summary(changes, gaps.is_empty()));
    page.extend(gaps.iter().take(10).map(|gap| format!("\n> **Incomplete:** {}\n", code(gap))));
    for section in changes.chunk_by(|a, b| a.category == b.category) {
        page +=
            &format!("\n#### {}\n\n| Where | What | Before | After |\n|---|---|---|---|\n", title(section[0].category));
        for (it, places) in grouped(section) {
            let cells = [
                &places,
                &it.subject,
                it.before.as_deref().unwrap_or_default(),
                it.after.as_deref().unwrap_or_default(),
            ];
            page += &format!("| {} |\n", cells.map(|cell| code(&crate::base::text::clip(cell, 500))).join(" | "));
            if page.len() > MAX_MARKDOWN_BYTES {
                return page + "\n**Cut short.** Run `inforce diff` for the rest.\n";
            }
        }
    }
    page
}
