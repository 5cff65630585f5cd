//! CEL's types, and how two of them combine.

use std::{fmt, rc::Rc};

use super::questions::Question;
use crate::base::Name;

/// Past these a type is forgotten, so that no expression can make one that is costly to compare.
const MAX_DEPTH: usize = 16;
const MAX_KINDS: usize = 64;
const MAX_LITERALS: usize = 64;

#[derive(Clone)]
pub enum Type<'a> {
    /// Any value, as CEL has it.
    Dyn,
    /// Some one type, but we do not know which. Nothing is said against it.
    Unknown,
    /// That of the items of `[]`, which is whatever they are used as.
    Free,
    Null,
    Bool,
    Int,
    Uint,
    Double,
    String(Text),
    Bytes,
    Duration,
    Timestamp,
    List(Rc<Self>),
    Map(Rc<Self>, Rc<Self>),
    Optional(Rc<Self>),
    Object(Rc<dyn Fields<'a> + 'a>),
    Opaque(&'static str),
    /// An `authorizer` call that is being built, and is of this opaque type.
    Asking(&'static str, Rc<Question>),
}

/// What is known of the value of a string.
#[derive(Clone, Default)]
pub enum Text {
    #[default]
    Any,
    /// A field that has one of these.
    OneOf(Rc<[Name]>),
    /// One of these literals.
    Written(Rc<[Name]>),
}

/// An object of which we know every field.
pub trait Fields<'a> {
    fn name(&self) -> &str;
    fn get(&self, field: &str) -> Option<Type<'a>>;
    fn names(&self) -> Vec<&str>;

    /// How many kinds of object it stands for.
    fn kinds(&self) -> usize {
        1
    }
}

/// An object of either of two kinds. It has each field that one of them has.
struct Either<'a>([Rc<dyn Fields<'a> + 'a>; 2]);

impl<'a> Fields<'a> for Either<'a> {
    fn name(&self) -> &str {
        let [one, other] = &self.0;
        let name = one.name();
        if name == other.name() { name } else { "" }
    }

    fn get(&self, field: &str) -> Option<Type<'a>> {
        let found = self.0.iter().filter_map(|own| own.get(field));
        found.reduce(|one, other| one.or(&other))
    }

    fn names(&self) -> Vec<&str> {
        self.0.iter().flat_map(|own| own.names()).collect()
    }

    fn kinds(&self) -> usize {
        self.0.iter().map(|own| own.kinds()).sum()
    }
}

impl<'a> Type<'a> {
    pub const STRING: Self = Self::String(Text::Any);

    pub fn list(item: Self) -> Self {
        Self::List(item.nested())
    }

    pub fn optional(value: Self) -> Self {
        Self::Optional(value.nested())
    }

    pub fn map(key: Self, value: Self) -> Self {
        let key = if key.depth() > 0 { Self::Unknown } else { key };
        Self::Map(key.into(), value.nested())
    }

    fn nested(self) -> Rc<Self> {
        if self.depth() < MAX_DEPTH {
            self
        } else {
            Self::Unknown
        }
        .into()
    }

    fn depth(&self) -> usize {
        match self {
            Self::List(inner) | Self::Optional(inner) | Self::Map(_, inner) => inner.depth() + 1,
            _ => 0,
        }
    }

    /// Whether it fits wherever it is used.
    pub(super) fn is_open(&self) -> bool {
        matches!(self, Self::Dyn | Self::Unknown | Self::Free)
    }

    /// Whether a part of it is yet to be told.
    pub(super) fn has_free_part(&self) -> bool {
        match self {
            Self::List(inner) | Self::Optional(inner) | Self::Map(_, inner) => {
                inner.has_free_part()
            }
            other => matches!(other, Self::Free),
        }
    }

    pub(super) fn is_number(&self) -> bool {
        matches!(self, Self::Int | Self::Uint | Self::Double)
    }

    /// Its name without its parameters.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Dyn | Self::Unknown | Self::Free => "dyn",
            Self::Null => "null",
            Self::Bool => "bool",
            Self::Int => "int",
            Self::Uint => "uint",
            Self::Double => "double",
            Self::String(_) => "string",
            Self::Bytes => "bytes",
            Self::Duration => "duration",
            Self::Timestamp => "timestamp",
            Self::List(_) => "list",
            Self::Map(..) => "map",
            Self::Optional(_) => "optional",
            Self::Object(_) => "object",
            Self::Opaque(name) | Self::Asking(name, _) => name,
        }
    }

    /// The type that stands for both, if the server lets one stand for the other.
    pub(super) fn unify(&self, other: &Self) -> Option<Self> {
        let both = |one: &Rc<Self>, other: &Rc<Self>| one.unify(other);
        Some(match (self, other) {
            (Self::Free, only) | (only, Self::Free) => only.clone(),
            (Self::Unknown, _) | (_, Self::Unknown) => Self::Unknown,
            (Self::Dyn, _) | (_, Self::Dyn) => Self::Dyn,
            (Self::Null, only) | (only, Self::Null) if only.can_be_null() => only.clone(),
            (Self::List(one), Self::List(other)) => Self::list(both(one, other)?),
            (Self::Optional(one), Self::Optional(other)) => Self::optional(both(one, other)?),
            (Self::Map(key, value), Self::Map(other_key, other_value)) => {
                Self::map(both(key, other_key)?, both(value, other_value)?)
            }
            (Self::String(one), Self::String(other)) => Self::String(one.or(other)),
            (Self::Object(one), Self::Object(other)) if Rc::ptr_eq(one, other) => self.clone(),
            (Self::Object(one), Self::Object(other))
                if one.kinds() + other.kinds() <= MAX_KINDS =>
            {
                Self::Object(Rc::new(Either([one.clone(), other.clone()])))
            }
            (Self::Object(_), Self::Object(_)) => Self::Unknown,
            (Self::Asking(name, _), _) | (_, Self::Asking(name, _))
                if self.name() == other.name() =>
            {
                Self::Opaque(name)
            }
            _ if self.name() == other.name() => self.clone(),
            _ => return None,
        })
    }

    fn can_be_null(&self) -> bool {
        matches!(
            self,
            Self::Null
                | Self::Object(_)
                | Self::Opaque(_)
                | Self::Asking(..)
                | Self::Optional(_)
                | Self::Duration
                | Self::Timestamp
        )
    }

    /// That of a field that is of this type in one kind, and of that in another.
    pub fn or(&self, other: &Self) -> Self {
        self.unify(other).unwrap_or(Self::Unknown)
    }

    /// Whether the server would let them stand side by side in a literal.
    pub(super) fn is_same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Unknown | Self::Free, _) | (_, Self::Unknown | Self::Free) => true,
            (Self::List(one), Self::List(other)) | (Self::Optional(one), Self::Optional(other)) => {
                one.is_same(other)
            }
            (Self::Map(key, value), Self::Map(other_key, other_value)) => {
                key.is_same(other_key) && value.is_same(other_value)
            }
            _ => self.name() == other.name(),
        }
    }

    /// Of a variable's type the server keeps only what is plain data.
    pub(super) fn as_declared_by_server(&self) -> Self {
        match self {
            Self::List(item) => Self::list(item.as_declared_by_server()),
            Self::Map(key, value) => {
                Self::map(key.as_declared_by_server(), value.as_declared_by_server())
            }
            Self::Free
            | Self::Optional(_)
            | Self::Object(_)
            | Self::Opaque(_)
            | Self::Asking(..) => Self::Dyn,
            plain => plain.clone(),
        }
    }

    pub(super) fn literals(&self) -> &[Name] {
        match self {
            Self::String(Text::Written(literals)) => literals,
            _ => &[],
        }
    }
}

impl Text {
    fn or(&self, other: &Self) -> Self {
        let joined = |one: &[Name], other: &[Name]| {
            let added = other.iter().filter(|own| !one.contains(own));
            one.iter().chain(added).cloned().collect()
        };
        match (self, other) {
            (Self::OneOf(one), Self::OneOf(other)) => Self::OneOf(joined(one, other)),
            (Self::Written(one), Self::Written(other))
                if one.len() + other.len() <= MAX_LITERALS =>
            {
                Self::Written(joined(one, other))
            }
            // A default, as in `orValue('')`.
            (Self::OneOf(one), Self::Written(other)) | (Self::Written(other), Self::OneOf(one)) => {
                Self::OneOf(joined(one, other))
            }
            _ => Self::Any,
        }
    }
}

impl fmt::Display for Type<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::List(inner) | Self::Optional(inner) => write!(f, "{}({inner})", self.name()),
            Self::Map(key, value) => write!(f, "map({key}, {value})"),
            _ => f.write_str(self.name()),
        }
    }
}
