//! Where in a file each value was written.

use std::{ops::Range, sync::OnceLock};

use serde_json::Value;

use crate::base::Name;

pub struct File {
    pub name: String,
    pub text: String,
    line_starts: OnceLock<Vec<usize>>,
}

impl File {
    pub fn new(name: String, text: String) -> Self {
        Self {
            name,
            text,
            line_starts: OnceLock::new(),
        }
    }

    /// The number of the line that holds the offset, and the offset at which that line starts.
    pub fn line(&self, offset: usize) -> (usize, usize) {
        let starts = self.line_starts.get_or_init(|| line_starts(&self.text));
        let number = starts.partition_point(|&start| start <= offset);
        (number, starts[number - 1])
    }

    /// `file:line`.
    pub fn place(&self, offset: usize) -> String {
        let (line, _) = self.line(offset);
        format!("{}:{line}", self.name)
    }
}

/// A line ends with `\n`, `\r\n` or a lone `\r`.
fn line_starts(text: &str) -> Vec<usize> {
    let mut starts = vec![0];
    for (at, _) in text.match_indices(['\n', '\r']) {
        if !text[at..].starts_with("\r\n") {
            starts.push(at + 1);
        }
    }
    starts
}

/// How much position data to keep. Only lint points at fields.
#[derive(Clone, Copy)]
pub enum Detail {
    Objects,
    Fields,
}

impl Detail {
    /// Whether a value at this depth records its children. Two levels reach the items of a List.
    pub(super) fn reaches(self, depth: usize) -> bool {
        matches!(self, Self::Fields) || depth < 2
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    Field(Name),
    Index(usize),
}

/// The bytes that stand for a value: a field's key, or the start of an item or document.
#[derive(Clone, Debug, Default)]
pub struct Span {
    pub(super) range: Range<usize>,
    pub(super) children: Vec<(Step, Span)>,
    /// What a boolean was written as, if that is one letter. The way to it is kept at any depth.
    pub(super) letter: Option<char>,
}

impl Span {
    pub(super) fn at(range: Range<usize>) -> Self {
        Self {
            range,
            ..Self::default()
        }
    }

    pub(super) fn leads_to_letter(&self) -> bool {
        self.letter.is_some() || self.children.iter().any(|(_, own)| own.leads_to_letter())
    }

    pub fn restore_letters(&self, value: &mut Value) {
        if let Some(letter) = self.letter.filter(|_| value.is_boolean()) {
            *value = letter.to_string().into();
        }
        for (step, span) in &self.children {
            let child = match step {
                Step::Field(name) => value.get_mut(name.as_str()),
                Step::Index(index) => value.get_mut(index),
            };
            child.into_iter().for_each(|own| span.restore_letters(own));
        }
    }

    pub fn start(&self) -> usize {
        self.range.start
    }

    fn child(&self, step: &Step) -> Option<&Self> {
        let found = match step {
            Step::Index(index) => self.children.get(*index).filter(|(own, _)| own == step),
            // Of a repeated key, the last one gave the value.
            Step::Field(_) => self.children.iter().rfind(|(own, _)| own == step),
        };
        found.map(|(_, span)| span)
    }

    /// The place of the value at the path, or of its nearest ancestor that was written out.
    pub fn locate(&self, path: &[Step]) -> Range<usize> {
        let mut span = self;
        for step in path {
            let Some(child) = span.child(step) else { break };
            span = child;
        }
        span.range.clone()
    }

    /// The spans of a List's items, and then its own place for any that came through an alias.
    pub fn take_items(&mut self) -> impl Iterator<Item = Self> + use<> {
        let items = self
            .children
            .iter_mut()
            .rfind(|(step, _)| *step == Step::Field("items".into()));
        let items = items
            .map(|(_, items)| std::mem::take(&mut items.children))
            .unwrap_or_default();
        items
            .into_iter()
            .map(|(_, span)| span)
            .chain(std::iter::repeat(Self::at(self.range.clone())))
    }
}
