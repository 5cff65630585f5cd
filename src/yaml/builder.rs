//! Builds values from the YAML parser's events, with kubectl's scalars, merge keys and positions.

use std::{collections::HashMap, ops::Range};

use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{self as granit, Event, Parser, ScalarStyle, StrInput};

use crate::yaml::{Detail, MAX_DEPTH, Parsed, Span, Step, scalar};

/// Anchors and aliases may copy this much, plus ten times the size of the file.
const ALIAS_ALLOWANCE: usize = 16 << 20;
/// What a value is taken to weigh, apart from its text.
const NODE_BYTES: usize = 32;

type Fault = (usize, String);

/// As in kubectl, the text is cut at `---` lines first, so that a broken document spoils no other.
pub fn documents(text: &str, detail: Detail) -> Vec<Parsed> {
    let is_separator = |at: &usize| text[at + 3..].chars().next().is_none_or(char::is_whitespace);
    let cuts = text.match_indices("\n---").map(|(at, _)| at + 1).filter(is_separator);
    let (mut parsed, mut start, mut budget) = (Vec::new(), 0, ALIAS_ALLOWANCE + 10 * text.len());
    for end in cuts.chain([text.len()]) {
        let part = &text[start..end];
        // Directives belong to the document after the separator, and change nothing for us.
        if !part.split(['\n', '\r']).all(|line| line.starts_with(['%', '#']) || line.trim().is_empty()) {
            let mut options = granit::Options::default();
            options.emit_comments = false;
            let events = Parser::new_from_str_with_options(part, options);
            let mut builder =
                Builder { events, base: start, detail, anchors: HashMap::new(), weight: 0, budget: &mut budget };
            if let Err(fault) = builder.read_into(&mut parsed) {
                parsed.push(Err(fault));
            }
        }
        start = end;
    }
    parsed
}

struct Builder<'a> {
    events: Parser<'a, StrInput<'a>>,
    base: usize,
    detail: Detail,
    /// Each anchored value with its weight.
    anchors: HashMap<usize, (Value, usize)>,
    weight: usize,
    budget: &'a mut usize,
}

impl<'a> Builder<'a> {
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

    fn node(&mut self, event: Event<'a>, range: Range<usize>, depth: usize) -> Result<(Value, Span), Fault> {
        let at = range.start;
        let too_deep = || Err((at, format!("values are nested more than {MAX_DEPTH} deep")));
        if depth > MAX_DEPTH {
            return too_deep();
        }
        let (anchor, weight_before) = (event.anchor_id(), self.weight);
        let mut span = Span::at(range);
        self.weight += NODE_BYTES;
        let value = match event {
            Event::Scalar(text, style, _, tag) => {
                self.weight += text.len();
                match tag.as_ref().and_then(|tag| tag.core_suffix()) {
                    Some("int" | "float" | "bool" | "null") => scalar::resolve(&text),
                    None if style == ScalarStyle::Plain && tag.is_none() => scalar::resolve(&text),
                    _ => text.into(),
                }
            }
            Event::Alias(id) => {
                let weight = self.anchors.get(&id).ok_or((at, "an alias refers to a value that contains it".into()))?.1;
                self.spend(weight, at)?;
                self.weight += weight;
                let value = self.anchors[&id].0.clone();
                if depth + height(&value) > MAX_DEPTH {
                    return too_deep();
                }
                value
            }
            Event::SequenceStart(..) => self.sequence(&mut span, depth)?,
            Event::MappingStart(..) => self.mapping(&mut span, depth)?,
            _ => return Err((at, "expected a value".into())),
        };
        if let Some(id) = anchor {
            let weight = self.weight - weight_before;
            self.spend(weight, at)?;
            self.anchors.insert(id, (value.clone(), weight));
        }
        Ok((value, span))
    }

    fn spend(&mut self, weight: usize, at: usize) -> Result<(), Fault> {
        let refusal = || (at, "aliases expand past the limit of 16 MiB plus ten times the file's size".into());
        *self.budget = self.budget.checked_sub(weight).ok_or_else(refusal)?;
        Ok(())
    }

    fn sequence(&mut self, span: &mut Span, depth: usize) -> Result<Value, Fault> {
        let mut items = Vec::new();
        loop {
            let (event, range) = self.next()?;
            if matches!(event, Event::SequenceEnd) {
                return Ok(items.into());
            }
            let (item, item_span) = self.node(event, range, depth + 1)?;
            if self.detail.reaches(depth) {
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
            let is_merge = event.scalar() == Some(("<<", ScalarStyle::Plain));
            let key = match self.node(event, key_range.clone(), depth + 1)?.0 {
                Value::String(key) => key,
                key @ (Value::Number(_) | Value::Bool(_)) => key.to_string(),
                _ => {
                    return Err((
                        key_range.start,
                        "a key must be text; quote {{ }}, or render the template first".into(),
                    ));
                }
            };
            // Two manifests pasted with no separator would otherwise lose the first without a word.
            if depth == 0 && key == "kind" && fields.contains_key("kind") {
                return Err((key_range.start, "kind appears twice; put a line with --- between two objects".into()));
            }
            let (event, range) = self.next()?;
            let (value, value_span) = self.node(event, range, depth + 1)?;
            if is_merge {
                merge(&mut fields, value)
                    .ok_or((key_range.start, "<< takes a mapping or a list of mappings".into()))?;
                continue;
            }
            if self.detail.reaches(depth) {
                span.children.push((Step::Field(key.as_str().into()), Span { range: key_range, ..value_span }));
            }
            fields.insert(key, value);
        }
    }
}

fn merge(fields: &mut Map<String, Value>, value: Value) -> Option<()> {
    match value {
        Value::Object(merged) => fields.extend(merged),
        Value::Array(several) => several.into_iter().rev().try_for_each(|one| merge(fields, one))?,
        _ => return None,
    }
    Some(())
}

fn height(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(height).max().unwrap_or_default(),
        Value::Object(fields) => 1 + fields.values().map(height).max().unwrap_or_default(),
        _ => 0,
    }
}
