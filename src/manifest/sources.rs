//! From a field of a rendered manifest back to the file in which it was written.

use std::{collections::BTreeMap, ops::Range, path::Path, sync::Arc};

use path_clean::PathClean;
use serde_json::Value;

use super::{Files, Manifest, Raw};
use crate::yaml::{File, Step};

/// What Helm writes above each document.
pub const SOURCE_COMMENT: &str = "# Source: ";

pub type Place = (Arc<File>, Range<usize>);

/// What one root was rendered from.
pub struct Sources {
    pub root: String,
    /// The kustomization or `Chart.yaml`, for what cannot be traced further.
    index: Arc<File>,
    inputs: Inputs,
}

enum Inputs {
    /// Resources and patches, those of the bases first.
    Documents(Vec<Manifest>),
    /// By their names.
    Templates(BTreeMap<String, Arc<File>>),
}

impl Sources {
    pub fn of_kustomization(root: String, index: Raw, files: Files) -> Self {
        Self {
            root,
            index: index.into_file(),
            inputs: Inputs::Documents(files.manifests),
        }
    }

    pub fn of_chart(root: String, index: Raw, files: Vec<Raw>) -> Self {
        let files = files
            .into_iter()
            .map(|raw| (raw.name.clone(), raw.into_file()));
        Self {
            root,
            index: index.into_file(),
            inputs: Inputs::Templates(files.collect()),
        }
    }

    pub fn is_chart(&self) -> bool {
        matches!(self.inputs, Inputs::Templates(_))
    }

    pub fn locate(&self, rendered: &Manifest, path: &[Step]) -> Place {
        let found = match &self.inputs {
            Inputs::Documents(documents) => in_documents(documents, rendered, path),
            Inputs::Templates(_) => {
                self.in_template(&rendered.file, rendered.span.locate(path).start)
            }
        };
        found.unwrap_or_else(|| (self.index.clone(), 0..0))
    }

    /// For a document that is no manifest, and so has no fields to go by.
    pub fn locate_text(&self, rendered: &File, offset: usize) -> Place {
        let found = self.in_template(rendered, offset);
        found.unwrap_or_else(|| (self.index.clone(), 0..0))
    }

    fn in_template(&self, rendered: &File, offset: usize) -> Option<Place> {
        let Inputs::Templates(templates) = &self.inputs else {
            return None;
        };
        let (_, comment) = rendered.text.get(..offset)?.rsplit_once(SOURCE_COMMENT)?;
        let (_chart, name) = comment.lines().next()?.split_once('/')?;
        let template = templates.get(Path::new(&self.root).join(name).clean().to_str()?)?;
        let line = rendered.text[offset..].lines().next()?.trim_end();
        let key = line.split_inclusive(':').next()?;
        // A line that the template computes is found by its key, if that leaves no doubt.
        let at = only_match(&template.text, line).or_else(|| only_match(&template.text, key));
        Some((template.clone(), at.map_or(0..0, |at| at..at)))
    }
}

fn only_match(text: &str, wanted: &str) -> Option<usize> {
    let starts_word = |&at: &usize| !text[..at].ends_with(char::is_alphanumeric);
    let mut found = text
        .match_indices(wanted)
        .map(|(at, _)| at)
        .filter(starts_word);
    found.next().filter(|_| found.next().is_none())
}

/// The document that gives the field its value. If none does, a patch or a transformer set it.
fn in_documents(documents: &[Manifest], rendered: &Manifest, path: &[Step]) -> Option<Place> {
    let forms = earlier_forms(documents, rendered);
    let value = value_at(&rendered.value, path)?;
    let gives = |form: &&&Manifest| value_at(&form.value, path) == Some(value);
    // A finding about a block is not about its last patch.
    let begins = |form: &&&Manifest| {
        (value.is_object() || value.is_array()) && value_at(&form.value, path).is_some()
    };
    let source = forms
        .iter()
        .find(gives)
        .or_else(|| forms.iter().find(begins))?;
    Some((source.file.clone(), source.span.locate(path)))
}

/// The resource and its patches. Kustomize may have added to the name, and replaced the namespace.
fn earlier_forms<'a>(documents: &'a [Manifest], rendered: &Manifest) -> Vec<&'a Manifest> {
    let mut forms: Vec<&Manifest> = documents
        .iter()
        .filter(|own| own.kind() == rendered.kind() && rendered.key.name.contains(&*own.key.name))
        .collect();
    forms.sort_by_key(|own| {
        let is_elsewhere = !own.key.is_cluster() && own.key.namespace != rendered.key.namespace;
        (std::cmp::Reverse(own.key.name.len()), is_elsewhere)
    });
    let name = forms.first().map(|nearest| nearest.key.name.clone());
    forms.retain(|own| Some(&own.key.name) == name.as_ref());
    forms
}

fn value_at<'a>(root: &'a Value, path: &[Step]) -> Option<&'a Value> {
    path.iter().try_fold(root, |value, step| match step {
        Step::Field(name) => value.get(name.as_str()),
        Step::Index(index) => value.get(index),
    })
}
