//! A value that knows its path, and that never fails to be walked.

use std::rc::Rc;

use serde_json::Value;

use super::Path;
use crate::{base::json::items, yaml::Step};

#[derive(Clone)]
pub struct Node<'a> {
    pub value: &'a Value,
    link: Option<Rc<Link>>,
}

struct Link {
    step: Step,
    parent: Option<Rc<Link>>,
}

impl<'a> Node<'a> {
    pub fn root(value: &'a Value) -> Self {
        Self { value, link: None }
    }

    fn child(&self, step: Step, value: &'a Value) -> Self {
        Self {
            value,
            link: Some(Rc::new(Link {
                step,
                parent: self.link.clone(),
            })),
        }
    }

    /// A missing field is null and has its parent's path, so that every reported path exists.
    pub fn get(&self, field: &str) -> Self {
        match self.value.get(field) {
            Some(value) => self.child(Step::Field(field.into()), value),
            None => Self {
                value: &Value::Null,
                link: self.link.clone(),
            },
        }
    }

    pub fn is_set(&self) -> bool {
        match self.value {
            Value::String(text) => !text.is_empty(),
            Value::Array(items) => !items.is_empty(),
            other => !other.is_null(),
        }
    }

    /// An empty string or list counts as absent; an empty object does not.
    pub fn has(&self, field: &str) -> bool {
        Self::root(&self.value[field]).is_set()
    }

    pub fn text(&self) -> &'a str {
        self.value.as_str().unwrap_or_default()
    }

    pub fn text_of(&self, field: &str) -> &'a str {
        self.value[field].as_str().unwrap_or_default()
    }

    pub fn items(&self) -> impl Iterator<Item = Self> + use<'a> {
        let parent = self.clone();
        items(self.value)
            .iter()
            .enumerate()
            .map(move |(index, item)| parent.child(Step::Index(index), item))
    }

    pub fn list(&self, field: &str) -> impl Iterator<Item = Self> + use<'a> {
        self.get(field).items()
    }

    pub fn fields(&self) -> impl Iterator<Item = (&'a str, Self)> + use<'a> {
        let parent = self.clone();
        let fields = self.value.as_object().into_iter().flatten();
        fields.map(move |(name, value)| {
            (name.as_str(), parent.child(Step::Field(name.into()), value))
        })
    }

    /// Visits every field at any depth, parents first.
    pub fn walk(&self, visit: &mut impl FnMut(&'a str, &Self)) {
        for (name, child) in self.fields() {
            visit(name, &child);
            child.walk(visit);
        }
        for item in self.items() {
            item.walk(visit);
        }
    }

    pub fn path(&self) -> Path {
        let links = std::iter::successors(self.link.as_deref(), |link| link.parent.as_deref());
        let mut steps: Vec<Step> = links.map(|link| link.step.clone()).collect();
        steps.reverse();
        Path(steps)
    }
}
