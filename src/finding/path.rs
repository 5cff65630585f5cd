//! The way to a field of an object.

use std::fmt;

use crate::yaml::Step;

/// Shown as `spec.rules[0].name`, with a key that holds a dot or bracket in quotes.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Path(pub Vec<Step>);

impl Path {
    pub fn of(fields: &[&str]) -> Self {
        Self(
            fields
                .iter()
                .map(|&field| Step::Field(field.into()))
                .collect(),
        )
    }

    pub fn field(mut self, name: &str) -> Self {
        self.0.push(Step::Field(name.into()));
        self
    }

    pub fn index(mut self, index: usize) -> Self {
        self.0.push(Step::Index(index));
        self
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, step) in self.0.iter().enumerate() {
            match step {
                Step::Index(index) => write!(f, "[{index}]")?,
                Step::Field(name) if name.is_empty() || name.contains(['.', '[', ']']) => {
                    write!(f, "[{name:?}]")?
                }
                Step::Field(name) if position == 0 => write!(f, "{name}")?,
                Step::Field(name) => write!(f, ".{name}")?,
            }
        }
        Ok(())
    }
}
