//! From bytes to manifests.

use std::sync::Arc;

use rayon::prelude::*;

use super::{Broken, Detail, File, Files};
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
        }
        all
    }

    fn with_file(mut self, decoded: &Decoded, detail: Detail, budget: &mut Budget) -> Self {
        let file = &decoded.file;
        if decoded.is_malformed {
            let offset = file.text.find(char::REPLACEMENT_CHARACTER);
            self.broken.push(Broken {
                file: file.clone(),
                offset: offset.unwrap_or_default(),
                cause: "not valid UTF-8; save the file as UTF-8".into(),
            });
        } else {
            self.add(file, detail, decoded.named, budget);
        }
        self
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
