//! An object of any kind, so that one path can watch, store and compare them all.

use std::{any::Any, fmt, sync::Arc};

trait Body: Any + fmt::Debug + Send + Sync {
    fn same(&self, other: &dyn Any) -> bool;
}

impl<T: Any + fmt::Debug + PartialEq + Send + Sync> Body for T {
    fn same(&self, other: &dyn Any) -> bool {
        other.downcast_ref() == Some(self)
    }
}

/// The trimmed form of an object: its kind's type from `api`, or [`Unreadable`].
#[derive(Clone, Debug)]
pub struct Object(Arc<dyn Body>);

/// An object that exists but could not be parsed. It never counts as absent.
#[derive(Debug, PartialEq)]
pub struct Unreadable(pub String);

impl fmt::Display for Unreadable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Object {
    pub fn new(body: impl Any + fmt::Debug + PartialEq + Send + Sync) -> Self {
        Self(Arc::new(body))
    }

    pub fn get<T: 'static>(&self) -> Option<&T> {
        (&*self.0 as &dyn Any).downcast_ref()
    }

    pub fn shared<T: Send + Sync + 'static>(&self) -> Option<Arc<T>> {
        (self.0.clone() as Arc<dyn Any + Send + Sync>).downcast().ok()
    }
}

impl PartialEq for Object {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || (*self.0).same(&*other.0 as &dyn Any)
    }
}
