//! Builds values from the YAML parser's events, with kubectl's scalars, merge keys and positions.

use std::{collections::HashMap, ops::Range};

use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{self as granit, Event, Parser, ScalarStyle, StrInput};

use crate::yaml::{
    Budget, Detail, Fault, MAX_DEPTH, Parsed, Span, Step,
    budget::{MAPPING_BYTES, VALUE_BYTES},
    scalar,
};

/// As in kubectl, the text is cut at `---` lines first, so that a broken document spoils no other.
pub fn documents(text: &str, detail: Detail, budget: &mut Budget) -> Vec<Parsed> {
    let mut parsed = Vec::new();
    let mut start = 0;
    for end in separators(text).chain([text.len()]) {
        let part = &text[start..end];
        if has_content(part) {
            budget.add_share_of(part);
            let mut builder = Builder::new(part, start, detail, budget);
            if let Err(fault) = builder.read_into(&mut parsed) {
                parsed.push(Err(no_break_space(part, start, fault.0).unwrap_or(fault)));
            }
        }
        start = end;
    }
    parsed
}

/// Text that is copied from a web page often has one for a space, and the parser then stumbles on
/// that line or the next.
fn no_break_space(part: &str, start: usize, stumble: usize) -> Option<Fault> {
    let before = part.get(..stumble.checked_sub(start)?)?;
    let at = before.rfind('\u{a0}')?;
    let is_near = before[at..].matches('\n').count() <= 1;
    is_near.then(|| {
        (
            start + at,
            "a no-break space is no space to YAML; type a plain one".into(),
        )
    })
}

/// The offset of each `---` that starts a line, other than the first line, and is a word of its
/// own.
fn separators(text: &str) -> impl Iterator<Item = usize> {
    text.match_indices("\n---")
        .map(|(newline, _)| newline + 1)
        .filter(|start| {
            text[start + 3..]
                .chars()
                .next()
                .is_none_or(char::is_whitespace)
        })
}

/// False for blank lines, comments and `%` directives. A directive belongs to the document after
/// the separator, so the parser would refuse it alone. It changes nothing for us.
fn has_content(part: &str) -> bool {
    part.split(['\n', '\r'])
        .any(|line| !line.starts_with(['%', '#']) && !line.trim().is_empty())
}

/// A value that aliases may copy.
struct Anchored {
    value: Value,
    weight: usize,
}

struct Builder<'a> {
    events: Parser<'a, StrInput<'a>>,
    /// Where in the file the parser's text starts.
    base: usize,
    detail: Detail,
    anchors: HashMap<usize, Anchored>,
    /// The bytes built so far, with each alias counted as its copy.
    weight: usize,
    budget: &'a mut Budget,
}

impl<'a> Builder<'a> {
    fn new(part: &'a str, base: usize, detail: Detail, budget: &'a mut Budget) -> Self {
        let mut options = granit::Options::default();
        options.emit_comments = false;
        let events = Parser::new_from_str_with_options(part, options);
        Self {
            events,
            base,
            detail,
            anchors: HashMap::new(),
            weight: 0,
            budget,
        }
    }

    fn next(&mut self) -> Result<(Event<'a>, Range<usize>), Fault> {
        let offset = |marker: &granit::Marker| self.base + marker.byte_offset().unwrap_or_default();
        match self.events.next() {
            Some(Ok((event, span))) => Ok((event, offset(&span.start)..offset(&span.end))),
            Some(Err(error)) => Err((offset(error.marker()), error.info())),
            None => Ok((Event::StreamEnd, self.base..self.base)),
        }
    }

    fn read_into(&mut self, parsed: &mut Vec<Parsed>) -> Result<(), Fault> {
        let mut document = None;
        loop {
            match self.next()? {
                (Event::StreamEnd, _) => return Ok(()),
                (Event::DocumentEnd, _) => parsed.extend(document.take().map(Ok)),
                (event, range) if event.is_node() => document = Some(self.node(event, range, 0)?),
                _ => {}
            }
        }
    }

    fn node(
        &mut self,
        event: Event<'a>,
        range: Range<usize>,
        depth: usize,
    ) -> Result<(Value, Span), Fault> {
        let at = range.start;
        if depth > MAX_DEPTH {
            return Err(too_deep(at));
        }
        let anchor = event.anchor_id();
        let weight_before = self.weight;
        let mut span = Span::at(range);
        self.grow(VALUE_BYTES, at)?;
        let value = match event {
            Event::Scalar(text, style, _, tag) => {
                self.grow(text.len(), at)?;
                span.letter = text.parse().ok();
                match tag.as_ref().and_then(|tag| tag.core_suffix()) {
                    Some("int" | "float" | "bool" | "null") => scalar::resolve(&text),
                    None if style == ScalarStyle::Plain && tag.is_none() => scalar::resolve(&text),
                    _ => text.into(),
                }
            }
            Event::Alias(id) => self.alias(id, at, depth)?,
            Event::SequenceStart(..) => self.sequence(&mut span, depth)?,
            Event::MappingStart(..) => self.mapping(&mut span, depth)?,
            _ => return Err(fault(at, "expected a value")),
        };
        span.letter = span.letter.filter(|_| value.is_boolean());
        if let Some(id) = anchor {
            let weight = self.weight - weight_before;
            self.budget.spend(weight, at)?;
            self.anchors.insert(
                id,
                Anchored {
                    value: value.clone(),
                    weight,
                },
            );
        }
        Ok((value, span))
    }

    fn alias(&mut self, id: usize, at: usize, depth: usize) -> Result<Value, Fault> {
        // An anchor is recorded when its value ends, and the parser refuses unknown ones. So this
        // one is still open.
        let Some(&Anchored { weight, .. }) = self.anchors.get(&id) else {
            return Err(fault(at, "an alias refers to a value that contains it"));
        };
        self.grow(weight, at)?;
        let value = &self.anchors[&id].value;
        if depth + height(value) > MAX_DEPTH {
            return Err(too_deep(at));
        }
        Ok(value.clone())
    }

    fn grow(&mut self, bytes: usize, at: usize) -> Result<(), Fault> {
        self.weight += bytes;
        self.budget.spend(bytes, at)
    }

    fn sequence(&mut self, span: &mut Span, depth: usize) -> Result<Value, Fault> {
        let mut items = Vec::new();
        loop {
            let (event, range) = self.next()?;
            if matches!(event, Event::SequenceEnd) {
                return Ok(items.into());
            }
            let (item, item_span) = self.node(event, range, depth + 1)?;
            if self.detail.reaches(depth) || item_span.leads_to_letter() {
                span.children.push((Step::Index(items.len()), item_span));
            }
            items.push(item);
        }
    }

    /// As in kubectl, what comes later wins, whether it is a repeated key or a merge.
    fn mapping(&mut self, span: &mut Span, depth: usize) -> Result<Value, Fault> {
        let mut fields = Map::new();
        loop {
            let (event, key_range) = self.next()?;
            if matches!(event, Event::MappingEnd) {
                return Ok(fields.into());
            }
            if fields.is_empty() {
                self.grow(MAPPING_BYTES, key_range.start)?;
            }
            let is_merge = event.scalar() == Some(("<<", ScalarStyle::Plain));
            let key = self.key(event, key_range.clone(), depth + 1)?;
            // Two manifests pasted with no separator would otherwise lose the first without a word.
            if depth == 0 && key == "kind" && fields.contains_key("kind") {
                return Err(fault(
                    key_range.start,
                    "kind appears twice; put a line with --- between two objects",
                ));
            }
            let (event, range) = self.next()?;
            let (value, value_span) = self.node(event, range, depth + 1)?;
            if is_merge {
                merge(&mut fields, value, key_range.start)?;
                continue;
            }
            if self.detail.reaches(depth) || value_span.leads_to_letter() {
                span.children.push((
                    Step::Field(key.as_str().into()),
                    Span {
                        range: key_range,
                        ..value_span
                    },
                ));
            }
            fields.insert(key, value);
        }
    }

    fn key(
        &mut self,
        event: Event<'a>,
        range: Range<usize>,
        depth: usize,
    ) -> Result<String, Fault> {
        let at = range.start;
        let (key, _) = self.node(event, range, depth)?;
        match key {
            Value::String(text) => Ok(text),
            Value::Number(_) | Value::Bool(_) => Ok(key.to_string()),
            _ => Err(fault(
                at,
                "a key must be text; quote {{ }}, or render the template first",
            )),
        }
    }
}

fn fault(at: usize, cause: &str) -> Fault {
    (at, cause.into())
}

fn too_deep(at: usize) -> Fault {
    (at, format!("values are nested more than {MAX_DEPTH} deep"))
}

/// Applies the value of a `<<` key.
fn merge(fields: &mut Map<String, Value>, value: Value, at: usize) -> Result<(), Fault> {
    match value {
        Value::Object(merged) => fields.extend(merged),
        Value::Array(mappings) => {
            // Within a list the earlier mapping wins, so it is applied last.
            for mapping in mappings.into_iter().rev() {
                merge(fields, mapping, at)?;
            }
        }
        _ => return Err(fault(at, "<< takes a mapping or a list of mappings")),
    }
    Ok(())
}

fn height(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(height).max().unwrap_or_default(),
        Value::Object(fields) => 1 + fields.values().map(height).max().unwrap_or_default(),
        _ => 0,
    }
}
