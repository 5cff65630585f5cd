//! An object of any kind, so that one path can watch, store and compare them all.

use std::{any::Any, sync::Arc};

use super::Kind;
use crate::base::Key;

/// What a table can hold.
pub trait Body: Any + Send + Sync {
    fn equals(&self, other: &dyn Any) -> bool;
}

impl<T: Any + PartialEq + Send + Sync> Body for T {
    fn equals(&self, other: &dyn Any) -> bool {
        other.downcast_ref() == Some(self)
    }
}

#[derive(Clone)]
pub(super) struct Object(Arc<dyn Body>);

/// An object as one table has read it. It can be stored in no other.
pub struct Entry {
    pub(super) kind: Kind,
    pub(super) key: Key,
    /// `None` for one that the table does not keep. The error is why it could not be read.
    pub(super) object: Result<Option<Object>, Arc<str>>,
}

impl Entry {
    #[cfg(test)]
    pub fn unreadable(kind: Kind, key: &Key) -> Self {
        Self {
            kind,
            key: key.clone(),
            object: Err("spoilt".into()),
        }
    }
    pub fn is_kept(&self) -> bool {
        !matches!(self.object, Ok(None))
    }

    pub fn why_unreadable(&self) -> Option<&str> {
        self.object.as_ref().err().map(|cause| &**cause)
    }
}

impl Object {
    pub fn new<T: Body>(body: Arc<T>) -> Self {
        Self(body)
    }

    pub fn get<T: Body>(&self) -> Option<&T> {
        (&*self.0 as &dyn Any).downcast_ref()
    }

    pub fn shared<T: Body>(&self) -> Option<Arc<T>> {
        (self.0.clone() as Arc<dyn Any + Send + Sync>)
            .downcast()
            .ok()
    }
}

impl PartialEq for Object {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || (*self.0).equals(&*other.0 as &dyn Any)
    }
}
