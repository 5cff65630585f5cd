//! From bytes to manifests.

use std::sync::Arc;

use rayon::prelude::*;

use super::{
    Broken, Detail, File, Files,
    passed_over::{is_held_back, is_template, kinds_in, may_hold_manifest},
};
use crate::{
    catalog::Resource,
    yaml::{ALLOWANCE, Budget},
};

pub struct Raw {
    pub name: String,
    pub bytes: Vec<u8>,
    /// It was named itself, and not only found in a folder.
    pub named: bool,
}

impl Raw {
    pub fn into_file(self) -> Arc<File> {
        Decoded::from(self).file
    }
}

struct Decoded {
    file: Arc<File>,
    named: bool,
    is_malformed: bool,
}

impl Files {
    pub fn parse(files: Vec<Raw>, detail: Detail, expected: &'static [Resource]) -> Self {
        let size = files.iter().map(|file| file.bytes.len()).sum();
        let empty = || Self {
            expected,
            ..Self::default()
        };
        let within_their_shares = files.into_par_iter().map(|raw| {
            let decoded = Decoded::from(raw);
            let mut budget = Budget::new(size, 0);
            let parsed = empty().with_file(&decoded, detail, &mut budget);
            if budget.was_exceeded() {
                Err(decoded)
            } else {
                Ok(parsed)
            }
        });

        // The others take turns at the allowance, so that the outcome is the same on every run.
        let mut allowance = ALLOWANCE;
        let mut all = empty();
        for attempt in within_their_shares.collect::<Vec<_>>() {
            let parsed = attempt.unwrap_or_else(|decoded| {
                let mut budget = Budget::new(size, allowance);
                let parsed = empty().with_file(&decoded, detail, &mut budget);
                allowance = allowance.min(budget.left());
                parsed
            });
            all.manifests.extend(parsed.manifests);
            all.broken.extend(parsed.broken);
            all.templates.extend(parsed.templates);
            all.passed_over += parsed.passed_over;
        }
        all
    }

    /// Notes a chart's template if some of it was not rendered for want of a cluster.
    pub fn note_template(&mut self, template: Raw, rendered_objects: usize) {
        let file = template.into_file();
        if is_held_back(&file.text, rendered_objects) {
            self.passed_over.templates += 1;
            let cause = "it renders more on some clusters, or on an upgrade; render the chart with --api-versions or --is-upgrade, and compare that";
            self.held_back.push(Broken {
                kinds: kinds_in(&file.text),
                ..Broken::new(&file, 0, cause)
            });
        }
    }

    fn with_file(mut self, decoded: &Decoded, detail: Detail, budget: &mut Budget) -> Self {
        let file = &decoded.file;
        if decoded.is_malformed {
            let offset = file.text.find(char::REPLACEMENT_CHARACTER);
            let cause = "not valid UTF-8; save the file as UTF-8";
            self.broken
                .push(Broken::new(file, offset.unwrap_or_default(), cause));
        } else {
            self.add(file, detail, decoded.named, budget);
        }
        if !decoded.named {
            self.pass_over_if_foreign(file);
        }
        self
    }

    /// A folder holds more than manifests, and what is not meant as one need not parse.
    fn pass_over_if_foreign(&mut self, file: &Arc<File>) {
        if !self.broken.is_empty() && is_template(&file.text) {
            self.manifests.clear();
            self.broken.clear();
            self.passed_over.templates += 1;
            let cause =
                "a template outside any chart; render it first, or leave it out with --exclude";
            self.templates.push(Broken {
                kinds: kinds_in(&file.text),
                ..Broken::new(file, 0, cause)
            });
        } else if self.manifests.is_empty()
            && (self.broken.is_empty() || !may_hold_manifest(&file.text))
        {
            self.broken.clear();
            self.passed_over.not_manifests += 1;
        }
    }
}

impl From<Raw> for Decoded {
    fn from(Raw { name, bytes, named }: Raw) -> Self {
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
        Self {
            file: Arc::new(File::new(name, text.into_owned())),
            named,
            is_malformed,
        }
    }
}
