//! Bounds the memory that parsed values take. Aliases and dense flow style can make that far more
//! than their text.

use super::Fault;

/// How many times its own size a document may take.
const MAX_GROWTH: usize = 50;
/// For all the documents of one input. Where they would pass it, each may grow less.
const MAX_BYTES: usize = 8 << 30;
/// What documents may take beyond their growth, all together.
pub const ALLOWANCE: usize = 64 << 20;

/// What a value is taken to weigh, apart from its text.
pub const VALUE_BYTES: usize = 64;
/// What the first field of a mapping adds, since it makes room for eleven.
pub const MAPPING_BYTES: usize = 640;

pub struct Budget {
    growth: usize,
    left: usize,
    was_exceeded: bool,
}

impl Budget {
    /// For a part of an input of this size, with this much of the [`ALLOWANCE`].
    pub fn new(input_bytes: usize, allowance: usize) -> Self {
        Self {
            growth: (MAX_BYTES / input_bytes.max(1)).min(MAX_GROWTH),
            left: allowance,
            was_exceeded: false,
        }
    }

    /// Whatever the size of the text.
    pub fn fixed(bytes: usize) -> Self {
        Self {
            growth: 0,
            left: bytes,
            was_exceeded: false,
        }
    }

    pub fn left(&self) -> usize {
        self.left
    }

    pub fn was_exceeded(&self) -> bool {
        self.was_exceeded
    }

    /// Each document brings its own share, so one that is refused spoils no other.
    pub(super) fn add_share_of(&mut self, document: &str) {
        self.left += self.growth * document.len();
    }

    pub(super) fn spend(&mut self, bytes: usize, at: usize) -> Result<(), Fault> {
        let Some(left) = self.left.checked_sub(bytes) else {
            self.was_exceeded = true;
            let limit = match self.growth {
                0 => "is allowed".into(),
                growth => format!("the limit of {growth} times the size of their text"),
            };
            return Err((
                at,
                format!(
                    "the values take more memory than {limit}; use fewer aliases, or less input"
                ),
            ));
        };
        self.left = left;
        Ok(())
    }
}
