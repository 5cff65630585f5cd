//! A bare `y` or `n`. To kubectl it is a boolean, but to most other YAML tools it is text, and those
//! write it without quotes.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::Manifest;
use crate::{base::pattern, yaml::Step};

impl Manifest {
    /// The object as those tools read it.
    pub fn with_letters_as_text(&self) -> Value {
        let mut object = self.value.clone();
        self.restore(&mut object, &mut Vec::new());
        object
    }

    fn restore(&self, value: &mut Value, path: &mut Vec<Step>) {
        let children: Vec<(Step, &mut Value)> = match value {
            Value::Object(fields) => {
                let fields = fields.iter_mut();
                fields
                    .map(|(name, own)| (Step::Field(name.into()), own))
                    .collect()
            }
            Value::Array(items) => (0..).map(Step::Index).zip(items).collect(),
            Value::Bool(_) => {
                if let Some(letter) = self.letter_at(path) {
                    *value = letter.into();
                }
                return;
            }
            _ => return,
        };
        for (step, child) in children {
            path.push(step);
            self.restore(child, path);
            path.pop();
        }
    }

    fn letter_at(&self, path: &[Step]) -> Option<&str> {
        static LETTER: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?:\s*:\s*)?([yYnN])\b"));
        let place = self.span.locate(path);
        // The place of a field is its key.
        let start = match path.last()? {
            Step::Field(_) => place.end,
            Step::Index(_) => place.start,
        };
        Some(
            LETTER
                .captures(self.file.text.get(start..)?)?
                .get(1)?
                .as_str(),
        )
    }
}
