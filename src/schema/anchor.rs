//! Kyverno's anchors: a key in brackets, which makes a field of a pattern or overlay conditional.
//!
//! See <https://github.com/kyverno/kyverno/blob/main/pkg/engine/anchor/anchor.go>.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Anchor {
    /// `(name)`
    Condition,
    /// `<(name)`
    Global,
    /// `=(name)`
    Equality,
    /// `^(name)`
    Existence,
    /// `X(name)`
    Negation,
    /// `+(name)`, the only one that sets a field.
    AddIfAbsent,
}

/// The anchor that a key is, and the name inside it.
pub fn anchor(key: &str) -> Option<(Anchor, &str)> {
    let (modifier, name) = key.trim().strip_suffix(')')?.split_once('(')?;
    let anchor = match modifier {
        "" => Anchor::Condition,
        "<" => Anchor::Global,
        "=" => Anchor::Equality,
        "^" => Anchor::Existence,
        "X" => Anchor::Negation,
        "+" => Anchor::AddIfAbsent,
        _ => return None,
    };
    Some((anchor, name))
}
