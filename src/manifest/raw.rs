//! From bytes to manifests.

use std::sync::Arc;

use rayon::prelude::*;

use super::{Broken, Detail, File, Files};
use crate::catalog::Resource;

pub struct Raw {
    pub name: String,
    pub bytes: Vec<u8>,
    /// It was named itself, and not only found in a folder.
    pub named: bool,
}

impl Files {
    pub fn parse(files: Vec<Raw>, detail: Detail, expected: &'static [Resource]) -> Self {
        let empty = || Self {
            expected,
            ..Self::default()
        };
        let parsed = files
            .into_par_iter()
            .map(|file| empty().with_file(file, detail));
        parsed.reduce(empty, |mut all, next| {
            all.manifests.extend(next.manifests);
            all.broken.extend(next.broken);
            all
        })
    }

    fn with_file(mut self, Raw { name, bytes, named }: Raw, detail: Detail) -> Self {
        let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
        let file = Arc::new(File::new(name, text.into_owned()));
        drop(bytes);
        if malformed {
            let offset = file
                .text
                .find(char::REPLACEMENT_CHARACTER)
                .unwrap_or_default();
            self.broken.push(Broken {
                file,
                offset,
                cause: "not valid UTF-8; save the file as UTF-8".into(),
            });
        } else {
            self.add(&file, detail, named);
        }
        self
    }
}
