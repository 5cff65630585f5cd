//! Go's regular expressions, in the syntax of the `regex` crate.
//!
//! <https://pkg.go.dev/regexp/syntax>

use std::{collections::BTreeSet, fmt::Write as _};

use crate::base::text::join;

const MAX_REPEATS: u32 = 1000;
const NAMED_CLASSES: &str =
    "alnum alpha ascii blank cntrl digit graph lower print punct space upper word xdigit";

/// `Err` says why Go refuses it. The result fits only texts of the same blocks of characters as this
/// one.
pub fn translate(pattern: &str, text: &str) -> Result<String, &'static str> {
    let mut translator = Translator {
        rest: pattern,
        text,
        out: String::new(),
        last: Last::Opening,
        open_groups: 0,
    };
    while let Some(c) = translator.next() {
        translator.last = translator.part(c)?;
    }
    match translator.open_groups {
        0 => Ok(translator.out),
        _ => Err("missing closing )"),
    }
}

struct Translator<'a> {
    rest: &'a str,
    text: &'a str,
    out: String,
    last: Last,
    open_groups: usize,
}

/// What a repetition would apply to.
#[derive(Clone, Copy)]
enum Last {
    Opening,
    Atom,
    Repetition,
}

enum Escape {
    Char(char),
    Class(String),
}

impl<'a> Translator<'a> {
    fn next(&mut self) -> Option<char> {
        let mut chars = self.rest.chars();
        let next = chars.next();
        self.rest = chars.as_str();
        next
    }

    fn skip(&mut self, start: &str) -> bool {
        let rest = self.rest.strip_prefix(start);
        self.rest = rest.unwrap_or(self.rest);
        rest.is_some()
    }

    fn take_while(&mut self, most: usize, fits: impl Fn(char) -> bool) -> &'a str {
        let length = self
            .rest
            .chars()
            .take(most)
            .take_while(|&c| fits(c))
            .map(char::len_utf8)
            .sum();
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest;
        taken
    }

    /// Spelt out, so that it means nothing special in either dialect.
    fn literal(&mut self, c: char) {
        _ = write!(self.out, r"\x{{{:x}}}", u32::from(c));
    }

    fn part(&mut self, c: char) -> Result<Last, &'static str> {
        match c {
            '*' | '+' | '?' => return self.repetition(&c.to_string()),
            '{' => match self.counts()? {
                Some(counts) => return self.repetition(&format!("{{{counts}}}")),
                None => self.literal(c),
            },
            '(' => return self.group(),
            ')' => {
                self.open_groups = self.open_groups.checked_sub(1).ok_or("unexpected )")?;
                self.out.push(c);
            }
            '|' => {
                self.out.push(c);
                return Ok(Last::Opening);
            }
            '.' | '^' | '$' => self.out.push(c),
            '[' => self.class()?,
            '\\' if self.skip("Q") => {
                let (quoted, rest) = self.rest.split_once(r"\E").unwrap_or((self.rest, ""));
                self.rest = rest;
                quoted.chars().for_each(|c| self.literal(c));
            }
            '\\' if self.rest.starts_with(['A', 'b', 'B', 'z']) => {
                let place = self.take_while(1, |_| true);
                _ = write!(self.out, r"(?-u:\{place})");
            }
            '\\' => match self.escape()? {
                Escape::Char(c) => self.literal(c),
                Escape::Class(class) => self.out += &class,
            },
            _ => self.literal(c),
        }
        Ok(Last::Atom)
    }

    fn repetition(&mut self, operator: &str) -> Result<Last, &'static str> {
        match self.last {
            Last::Opening => return Err("missing argument to repetition operator"),
            Last::Repetition => return Err("invalid nested repetition operator"),
            Last::Atom => self.out += operator,
        }
        if self.skip("?") {
            self.out.push('?');
        }
        Ok(Last::Repetition)
    }

    /// The inside of `{2}`, `{2,}` or `{2,3}`. Any other brace is only a character.
    fn counts(&mut self) -> Result<Option<&'a str>, &'static str> {
        let start = self.rest;
        let counts = self.take_while(20, |c| c.is_ascii_digit() || c == ',');
        let (least, most) = counts
            .split_once(',')
            .filter(|(_, most)| !most.is_empty())
            .unwrap_or_else(|| {
                let only = counts.strip_suffix(',').unwrap_or(counts);
                (only, only)
            });
        let number = |text: &str| {
            text.parse::<u32>()
                .ok()
                .filter(|own| own.to_string() == text)
        };
        match (number(least), number(most), self.skip("}")) {
            (Some(least), Some(most), true) if least > most || most > MAX_REPEATS => {
                Err("invalid repeat count")
            }
            (Some(_), Some(_), true) => Ok(Some(counts)),
            _ => {
                self.rest = start;
                Ok(None)
            }
        }
    }

    /// Nothing reads a capture, so none is kept.
    fn group(&mut self) -> Result<Last, &'static str> {
        let mut flags = "";
        if self.skip("?P<") || self.skip("?<") {
            let name = self.take_while(usize::MAX, |c| c.is_ascii_alphanumeric() || c == '_');
            if name.is_empty() || !self.skip(">") {
                return Err("invalid named capture");
            }
        } else if self.skip("?") {
            flags = self.take_while(usize::MAX, |c| "imsU-".contains(c));
            if self.skip(")") {
                if !flags.is_empty() {
                    _ = write!(self.out, "(?{flags})");
                }
                return Ok(self.last);
            } else if !self.skip(":") {
                return Err("invalid or unsupported Perl syntax");
            }
        }
        self.open_groups += 1;
        _ = write!(self.out, "(?{flags}:");
        Ok(Last::Opening)
    }

    /// Go has no nested classes, and no operators in one.
    fn class(&mut self) -> Result<(), &'static str> {
        let opening = if self.skip("^") { "[^" } else { "[" };
        self.out += opening;
        let mut is_first = true;
        while is_first || !self.skip("]") {
            is_first = false;
            let low = match self.member()? {
                Escape::Char(low) => low,
                Escape::Class(class) => {
                    self.out += &class;
                    continue;
                }
            };
            self.literal(low);
            if !self.rest.starts_with("-]") && self.skip("-") {
                self.out.push('-');
                match self.member()? {
                    Escape::Char(high) if low <= high => self.literal(high),
                    _ => return Err("invalid character class range"),
                }
            }
        }
        self.out.push(']');
        Ok(())
    }

    fn member(&mut self) -> Result<Escape, &'static str> {
        let start = self.rest;
        if self.skip("[:") {
            let name = self.take_while(20, |c| c.is_ascii_alphabetic() || c == '^');
            if self.skip(":]") {
                let is_known = NAMED_CLASSES
                    .split(' ')
                    .any(|known| known == name.trim_start_matches('^'));
                return is_known
                    .then(|| Escape::Class(format!("[:{name}:]")))
                    .ok_or("invalid character class range");
            }
            self.rest = start;
        }
        match self.next().ok_or("missing closing ]")? {
            '\\' => self.escape(),
            c => Ok(Escape::Char(c)),
        }
    }

    fn escape(&mut self) -> Result<Escape, &'static str> {
        const INVALID: &str = "invalid escape sequence";
        let coded = |digits: &str, radix| {
            let code = u32::from_str_radix(digits, radix).ok();
            code.and_then(char::from_u32)
                .map(Escape::Char)
                .ok_or(INVALID)
        };
        match self.take_while(3, |c| c.is_digit(8)) {
            "" => {}
            // A single digit would refer to a capture.
            digits if digits.len() == 1 && digits != "0" => return Err(INVALID),
            digits => return coded(digits, 8),
        }
        let c = self
            .next()
            .ok_or("trailing backslash at end of expression")?;
        let negation = if c.is_uppercase() { "^" } else { "" };
        Ok(match c {
            // Perl's classes are ASCII.
            'd' | 'D' => Escape::Class(format!("[{negation}0-9]")),
            'w' | 'W' => Escape::Class(format!("[{negation}0-9A-Za-z_]")),
            's' | 'S' => Escape::Class(format!(r"[{negation}\t\n\f\r ]")),
            'p' | 'P' => self
                .unicode_class(c == 'P')
                .ok_or("invalid character class range")?,
            'x' if self.skip("{") => {
                let digits = self.take_while(8, |c| c.is_ascii_hexdigit());
                return if self.skip("}") {
                    coded(digits, 16)
                } else {
                    Err(INVALID)
                };
            }
            'x' => match self.take_while(2, |c| c.is_ascii_hexdigit()) {
                digits if digits.len() == 2 => return coded(digits, 16),
                _ => return Err(INVALID),
            },
            'a' | 'f' | 'n' | 'r' | 't' | 'v' => {
                let code = "abtnvfr".find(c).unwrap_or_default() as u8;
                Escape::Char(char::from(b'\x07' + code))
            }
            _ if c.is_ascii() && !c.is_ascii_alphanumeric() => Escape::Char(c),
            _ => return Err(INVALID),
        })
    }

    /// Go keeps such a class once, where we compile it anew for each repetition. So that it stays
    /// small, it is narrowed to what can occur in the text.
    fn unicode_class(&mut self, mut is_negated: bool) -> Option<Escape> {
        let name = if self.skip("{") {
            is_negated ^= self.skip("^");
            let name = self.take_while(40, |c| c.is_ascii_alphabetic() || c == '_');
            self.skip("}").then_some(name)?
        } else {
            self.take_while(1, |c| c.is_ascii_alphabetic())
        };
        let sign = if is_negated { 'P' } else { 'p' };
        Some(Escape::Class(format!(
            r"[\{sign}{{{name}}}&&{}]",
            blocks_of(self.text)
        )))
    }
}

/// A class of the blocks of 128 characters that the text uses. Most texts give the same one.
fn blocks_of(text: &str) -> String {
    let used = text.chars().map(|c| u32::from(c) & !0x7f);
    let starts: BTreeSet<u32> = used.chain([0]).collect();
    let ranges = starts
        .iter()
        .map(|start| format!(r"\x{{{start:x}}}-\x{{{:x}}}", start | 0x7f));
    format!("[{}]", join(ranges, ""))
}
