//! A result that is kept with the object that it is about, and so goes when that does.

use std::{fmt, sync::Arc};

use parking_lot::Mutex;

/// It is no part of its owner's value: any two are equal, and a clone starts empty.
pub struct Memo<T>(Mutex<Option<Arc<T>>>);

impl<T> Memo<T> {
    /// What is kept, if its inputs are still the same. A second caller waits for the first.
    pub fn get(&self, is_current: impl FnOnce(&T) -> bool, compute: impl FnOnce() -> T) -> Arc<T> {
        let mut kept = self.0.lock();
        kept.take_if(|kept| !is_current(kept));
        kept.get_or_insert_with(|| Arc::new(compute())).clone()
    }
}

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<T> Clone for Memo<T> {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl<T> PartialEq for Memo<T> {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl<T> fmt::Debug for Memo<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Memo")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_result_is_computed_again_only_when_its_input_has_changed() {
        let memo = Memo::<(char, usize)>::default();
        let calls = ['a', 'a', 'b'].into_iter().enumerate();
        let computed_at =
            calls.map(|(call, input)| memo.get(|kept| kept.0 == input, || (input, call)).1);
        assert_eq!(computed_at.collect::<Vec<_>>(), [0, 0, 2]);
    }
}
