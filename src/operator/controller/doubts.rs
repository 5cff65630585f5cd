//! Since when each status may have been saying a yes that no longer holds.

use std::{collections::HashMap, time::Duration};

use tokio::time::Instant;

use super::Work;

/// How long a doubt may stand before the yes is withdrawn. An Executor's doubt can be followed by
/// its namespace's, and both with their writes must fit in 2 s.
pub const GRACE: Duration = Duration::from_millis(600);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ground {
    /// RBAC that it reads has changed, and nobody has looked at how.
    Unexamined,
    /// It is known to be wrong, or to be about another spec.
    Contradicted,
}

#[derive(Default)]
pub struct Doubts(HashMap<Work, Doubt>);

#[derive(Default)]
struct Doubt {
    /// For each `Ground`.
    spans: [Option<Span>; 2],
    /// It outlasted the grace, so what rests on the status may not use its yes either.
    has_lapsed: bool,
}

/// When the first and the last of the open causes arose.
#[derive(Clone, Copy)]
struct Span {
    first: Instant,
    last: Instant,
}

impl Doubt {
    fn due(&self) -> Option<Instant> {
        let spans = self.spans.iter().flatten();
        spans.map(|span| span.first + GRACE).min()
    }
}

impl Doubts {
    /// A contradiction dates from the change that was being examined, if there was one.
    pub fn raise(&mut self, work: &Work, ground: Ground, now: Instant) {
        let spans = &mut self.0.entry(work.clone()).or_default().spans;
        let open = spans[ground as usize].or(spans[Ground::Unexamined as usize]);
        spans[ground as usize] = Some(Span {
            first: open.map_or(now, |span| span.first),
            last: now,
        });
    }

    /// Notes that what arose on these grounds before `as_of` has been dealt with. Returns whether
    /// that ends a lapse.
    pub fn clear(&mut self, work: &Work, grounds: &[Ground], as_of: Instant, now: Instant) -> bool {
        let Some(doubt) = self.0.get_mut(work) else {
            return false;
        };
        for &ground in grounds {
            let span = &mut doubt.spans[ground as usize];
            *span = span.filter(|span| span.last > as_of).map(|span| Span {
                first: span.first.max(as_of),
                ..span
            });
        }
        let ends_lapse = doubt.has_lapsed && doubt.due().is_none_or(|due| due > now);
        doubt.has_lapsed &= !ends_lapse;
        if doubt.due().is_none() {
            self.0.remove(work);
        }
        ends_lapse
    }

    /// When its grace ends, if it is in doubt.
    pub fn due(&self, work: &Work) -> Option<Instant> {
        self.0.get(work)?.due()
    }

    /// Returns whether this is news.
    pub fn lapse(&mut self, work: &Work) -> bool {
        let doubt = self.0.get_mut(work);
        doubt.is_some_and(|doubt| !std::mem::replace(&mut doubt.has_lapsed, true))
    }

    pub fn has_lapsed(&self, work: &Work) -> bool {
        self.0.get(work).is_some_and(|doubt| doubt.has_lapsed)
    }
}

#[cfg(test)]
mod tests {
    use super::{Ground::*, *};

    const WORK: &Work = &Work::Namespace(crate::base::Name::new_static("shop"));

    /// Doubts that were raised so many milliseconds after the start, and that clock.
    fn raised(causes: &[(Ground, u64)]) -> (Doubts, impl Fn(u64) -> Instant + use<>) {
        let start = Instant::now();
        let at = move |millis| start + Duration::from_millis(millis);
        let mut doubts = Doubts::default();
        for &(ground, millis) in causes {
            doubts.raise(WORK, ground, at(millis));
        }
        (doubts, at)
    }

    #[test]
    fn later_changes_do_not_put_the_deadline_off() {
        let (doubts, at) = raised(&[(Unexamined, 0), (Unexamined, 500)]);
        assert_eq!(doubts.due(WORK), Some(at(0) + GRACE));
    }

    #[test]
    fn a_change_after_the_look_is_still_in_doubt() {
        let (mut doubts, at) = raised(&[(Unexamined, 0), (Unexamined, 300)]);
        doubts.clear(WORK, &[Unexamined], at(200), at(400));
        assert_eq!(doubts.due(WORK), Some(at(200) + GRACE));
        doubts.clear(WORK, &[Unexamined], at(400), at(500));
        assert_eq!(doubts.due(WORK), None);
    }

    #[test]
    fn a_contradiction_keeps_the_deadline_of_its_change_and_outlives_the_examination() {
        let (mut doubts, at) = raised(&[(Unexamined, 0), (Contradicted, 300)]);
        doubts.clear(WORK, &[Unexamined], at(300), at(300));
        assert_eq!(doubts.due(WORK), Some(at(0) + GRACE));
    }

    #[test]
    fn a_lapse_ends_only_once_nothing_is_overdue() {
        let (mut doubts, at) = raised(&[(Contradicted, 0), (Contradicted, 900)]);
        assert_eq!([doubts.lapse(WORK), doubts.lapse(WORK)], [true, false]);
        assert!(!doubts.clear(WORK, &[Contradicted], at(100), at(1000)));
        assert!(doubts.has_lapsed(WORK));
        assert!(doubts.clear(WORK, &[Contradicted], at(800), at(1000)));
        assert!(!doubts.has_lapsed(WORK));
    }
}
