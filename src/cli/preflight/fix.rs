//! `preflight --fix`: manifests on standard output, and what to beware of on standard error.

use anyhow::Result;

use crate::{
    base::{Gaps, Truth, text::escape_controls},
    cli::output::{self, Sorted, warn},
    rbac::Identity,
    report::{
        grants::Supplied,
        preflight::{self, Cause, Escalated, Fix, Preflight},
    },
};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Grants {
    /// Only the rights to make the requests
    Access,
    /// Also the rights that the roles and bindings hand out, which may be any; what --fix alone means
    All,
}

impl From<Grants> for preflight::Grants {
    fn from(grants: Grants) -> Self {
        match grants {
            Grants::Access => Self::Access,
            Grants::All => Self::All,
        }
    }
}

pub fn print(
    fix: Fix,
    grants: Grants,
    who: &Identity,
    result: &Preflight<'_>,
    mut gaps: Gaps,
) -> Result<Truth> {
    let documents: Result<Vec<_>> = fix.manifests.iter().map(marked).collect();
    output::print(&documents?.join("---\n"))?;
    for Escalated {
        namespace,
        rule,
        source,
    } in &fix.escalations
    {
        let place = if namespace.is_empty() {
            "cluster-wide".into()
        } else {
            format!("in {namespace}")
        };
        let grant = format!("{rule} {place}, because {source} hands that out");
        match grants {
            Grants::All => warn(format_args!(
                "escalation: this gives {} {grant}; --fix=access leaves it out",
                who.subject()
            )),
            Grants::Access => warn(format_args!(
                "left out as an escalation: {grant}; have somebody who holds it apply that object"
            )),
        }
    }
    gaps.extend(fix.gaps);
    for outcome in &result.objects {
        gaps.extend(
            outcome
                .access
                .unknown
                .iter()
                .chain(&outcome.escalation.unknown)
                .cloned(),
        );
        let verdicts = [&outcome.admission].into_iter().chain(&outcome.pods);
        let denials = verdicts
            .flat_map(|own| own.denials())
            .map(|own| &own.message);
        let errors = outcome
            .errors
            .iter()
            .filter(|own| own.cause != Cause::Earlier);
        let misplaced = outcome
            .escalation
            .missing
            .iter()
            .filter(|_| !outcome.escalation.has_fix());
        for why in denials
            .chain(errors.map(|own| &own.message))
            .chain(misplaced)
        {
            warn(format_args!(
                "no right would help {} {}: {why}",
                outcome.kind, outcome.name
            ));
        }
    }
    if result.allowed == Truth::Yes && fix.manifests.is_empty() {
        warn("no right is missing, so there is nothing to apply");
    }
    output::incomplete(&gaps);
    Ok(Truth::from(result.allowed == Truth::Yes).unless(&gaps))
}

/// With a comment above each rule that comes from an escalation.
fn marked(Supplied { object, marks }: &Supplied) -> Result<String> {
    let mut marks = marks.iter();
    let mut text = String::new();
    for line in output::yaml(&Sorted(object))?.lines() {
        if line.starts_with("- ")
            && let Some(Some(source)) = marks.next()
        {
            text += &format!(
                "# ESCALATION: granted only because {} hands it out.\n",
                escape_controls(source)
            );
        }
        text += line;
        text += "\n";
    }
    Ok(text)
}
