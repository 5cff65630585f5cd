//! What an input holds beside the manifests that were used, and how to tell.

use std::{fmt, ops::AddAssign, sync::LazyLock};

use regex::Regex;

use crate::base::{Name, pattern, text::join};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PassedOver {
    /// Files with template actions outside any chart, and those that a chart renders only elsewhere.
    pub templates: usize,
    /// Objects of kinds that the command does not read.
    pub other_kinds: usize,
    /// Files that hold no object.
    pub not_manifests: usize,
    /// Files below a kustomization that are no part of what was rendered.
    pub unlisted: usize,
    /// Files and folders.
    pub excluded: usize,
}

impl AddAssign for PassedOver {
    fn add_assign(&mut self, other: Self) {
        self.templates += other.templates;
        self.other_kinds += other.other_kinds;
        self.not_manifests += other.not_manifests;
        self.unlisted += other.unlisted;
        self.excluded += other.excluded;
    }
}

impl fmt::Display for PassedOver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reasons = [
            (self.templates, "template", "templates"),
            (
                self.other_kinds,
                "object of another kind",
                "objects of other kinds",
            ),
            (
                self.not_manifests,
                "file that is not a manifest",
                "files that are not manifests",
            ),
            (
                self.unlisted,
                "file not in a kustomization",
                "files not in a kustomization",
            ),
            (self.excluded, "excluded path", "excluded paths"),
        ];
        let phrases = reasons
            .into_iter()
            .filter_map(|(count, one, many)| match count {
                0 => None,
                1 => Some(format!("1 {one}")),
                _ => Some(format!("{count} {many}")),
            });
        f.write_str(&join(phrases, ", "))
    }
}

/// Whether text that does not parse has an action of Go's templates or Jinja's. Kyverno's variables
/// start with a name instead, and one that lacks its quotes is a mistake to report.
pub(super) fn is_template(text: &str) -> bool {
    static ACTION: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"\{\{-?\s*([.$]|/\*|(if|range|with|end|define|include|template)\s)|\{%-?\s")
    });
    ACTION.is_match(text)
}

/// Whether a chart's template asks about the cluster or the release, and gave fewer objects than it
/// describes.
pub(super) fn is_held_back(template: &str, rendered_objects: usize) -> bool {
    static CONDITION: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"\{\{-?\s*(else )?(if|range|with)\s[^}]*(\.Capabilities\.|\.Release\.Is|\blookup )",
        )
    });
    let described = template.lines().filter(|line| line.starts_with("kind:"));
    CONDITION.is_match(template) && described.count() > rendered_objects
}

/// Whether text that does not parse may have been meant as a manifest. One with NULs is UTF-16 with
/// no byte-order mark, in which no word can be found.
pub(super) fn may_hold_manifest(text: &str) -> bool {
    static TYPE: LazyLock<Regex> = LazyLock::new(|| pattern(r"apiVersion|\bkind\b|\x00"));
    TYPE.is_match(text)
}

/// The kinds that a template may give, or `None` if one is computed.
pub(super) fn kinds_in(template: &str) -> Option<Vec<Name>> {
    static KIND: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"(?m)(?:^\s*|[{,]\s*)"?kind"?: *["']?(\w*)"#));
    let kinds = KIND
        .captures_iter(template)
        .map(|found| Name::new(&found[1]));
    kinds
        .map(|kind| (!kind.is_empty()).then_some(kind))
        .collect()
}
