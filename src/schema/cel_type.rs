//! The type that a value of a schema has in CEL.

use std::rc::Rc;

use serde_json::Value;

use super::Shape;
use crate::{
    base::Name,
    cel::types::{Fields, Text, Type},
};

/// A whole resource, whose metadata no CRD describes.
struct Resource<'a>(Option<Shape<'a>>);

impl<'a> Shape<'a> {
    pub fn cel_type(self) -> Type<'a> {
        let schema = self.schema();
        let choices: Rc<[Name]> = schema
            .r#enum
            .iter()
            .filter_map(Value::as_str)
            .map(Name::new)
            .collect();
        match schema.r#type.as_str() {
            _ if self.is_quantity() || self.name() == "Quantity" => Type::STRING,
            "boolean" => Type::Bool,
            "integer" => Type::Int,
            // OpenAPI calls an int-or-string a string, with a format.
            "string" if schema.format == "int-or-string" => Type::Dyn,
            "string" if choices.is_empty() => Type::STRING,
            "string" => Type::String(Text::OneOf(choices)),
            "array" => Type::list(self.item().map_or(Type::Dyn, Self::cel_type)),
            "object" if !schema.properties.is_empty() => Type::Object(Rc::new(self)),
            "object" => Type::map(
                Type::STRING,
                self.field("").map_or(Type::Dyn, Self::cel_type),
            ),
            _ => Type::Dyn,
        }
    }
}

/// With no shape, any resource.
pub fn resource_type(shape: Option<Shape<'_>>) -> Type<'_> {
    Type::Object(Rc::new(Resource(
        shape.filter(|own| own.fields().next().is_some()),
    )))
}

impl<'a> Fields<'a> for Shape<'a> {
    fn name(&self) -> &str {
        Shape::name(*self)
    }

    fn get(&self, field: &str) -> Option<Type<'a>> {
        let unlisted = || (!self.schema().lists_every_field()).then_some(Type::Dyn);
        self.field(field).map(Self::cel_type).or_else(unlisted)
    }

    fn names(&self) -> Vec<&str> {
        self.fields().map(|(name, _)| name).collect()
    }
}

impl<'a> Fields<'a> for Resource<'a> {
    fn name(&self) -> &str {
        self.0.map_or("", Shape::name)
    }

    fn get(&self, field: &str) -> Option<Type<'a>> {
        match (field, &self.0) {
            ("apiVersion" | "kind", _) => Some(Type::STRING),
            ("metadata", _) => Shape::metadata().map(Shape::<'a>::cel_type),
            (_, Some(shape)) => shape.get(field),
            (_, None) => Some(Type::Dyn),
        }
    }

    fn names(&self) -> Vec<&str> {
        self.0
            .iter()
            .flat_map(Fields::names)
            .chain(["metadata"])
            .collect()
    }
}
