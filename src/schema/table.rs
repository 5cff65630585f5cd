//! Schemas written as a terse table, for kinds that must be checked with no cluster.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Additional, Components, Document, Schema};
use crate::base::Name;

/// The fields of each name, as written.
type Rows<'a> = BTreeMap<&'a str, &'a str>;

impl Document {
    /// Each line is `Name = field:type field!:type`, where `!` marks a required field. A type is
    /// `text` (the default), `bool`, `int`, `number`, `bytes`, `quantity`, `any`, `[type]`, `{type}`,
    /// a name, or `a|b` for a choice. After it may come `@key` for a list that an apply merges, and
    /// `=default` in JSON. `+Name` takes in that name's fields.
    pub fn from_table(table: &'static str) -> Self {
        let rows: Rows<'_> = table
            .lines()
            .filter_map(|line| line.trim().split_once(" = "))
            .collect();
        let schemas = rows
            .iter()
            .map(|(name, fields)| (Name::new(name), object(fields, &rows)))
            .collect();
        Self {
            components: Components { schemas },
        }
    }
}

fn object(fields: &str, rows: &Rows<'_>) -> Schema {
    let mut object = of_type("object");
    for word in fields.split(' ') {
        match word.strip_prefix('+').and_then(|name| rows.get(name)) {
            Some(included) => {
                for field in included.split(' ') {
                    add_field(&mut object, field);
                }
            }
            None => add_field(&mut object, word),
        }
    }
    object
}

fn add_field(object: &mut Schema, field: &str) {
    let (mut name, type_text) = field.split_once(':').unwrap_or((field, "text"));
    if let Some(required) = name.strip_suffix('!') {
        object.required.push(required.into());
        name = required;
    }
    let (type_text, default) = split_off(type_text, '=');
    let (type_text, merge_key) = split_off(type_text, '@');
    let schema = Schema {
        default: default.and_then(|json| serde_json::from_str(json).ok()),
        merge_key: merge_key.map(Name::new),
        ..parse_type(type_text)
    };
    object.properties.insert(name.into(), schema);
}

fn split_off(text: &str, mark: char) -> (&str, Option<&str>) {
    let (head, tail) = text.split_once(mark).unzip();
    (head.unwrap_or(text), tail)
}

fn parse_type(text: &str) -> Schema {
    if let Some(item) = between('[', text, ']') {
        return Schema {
            items: Some(Box::new(parse_type(item))),
            ..of_type("array")
        };
    }
    if let Some(value) = between('{', text, '}') {
        let values = Additional::Schema(Box::new(parse_type(value)));
        return Schema {
            additional_properties: Some(values),
            ..of_type("object")
        };
    }
    if text.contains('|') {
        return Schema {
            r#enum: text.split_terminator('|').map(Value::from).collect(),
            ..of_type("string")
        };
    }
    match text {
        "any" => Schema::default(),
        "text" => of_type("string"),
        "bool" => of_type("boolean"),
        "int" => of_type("integer"),
        "number" => of_type("number"),
        "bytes" => Schema {
            format: "byte".into(),
            ..of_type("string")
        },
        "quantity" => Schema {
            format: "quantity".into(),
            ..Schema::default()
        },
        name => Schema {
            reference: name.into(),
            ..Schema::default()
        },
    }
}

fn between(open: char, text: &str, close: char) -> Option<&str> {
    text.strip_prefix(open)?.strip_suffix(close)
}

fn of_type(name: &str) -> Schema {
    Schema {
        r#type: name.into(),
        ..Schema::default()
    }
}
