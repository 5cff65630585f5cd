//! The questions that some logic asked, and their answers. While these stay the same, so does its
//! result.

use std::{collections::BTreeSet, mem::take, sync::Arc};

use parking_lot::Mutex;

use super::{Decision, Oracle, Question, SharedOracle, Topic};
use crate::base::Gap;

pub struct Transcript(Box<[Exchange]>);

pub type Exchange = (Question, Result<Decision, Gap>);

struct Recorder {
    oracle: SharedOracle,
    exchanges: Mutex<Vec<Exchange>>,
}

impl Oracle for Recorder {
    fn ask(&self, question: &Question) -> Result<Decision, Gap> {
        let answer = self.oracle.ask(question);
        self.exchanges
            .lock()
            .push((question.clone(), answer.clone()));
        answer
    }
}

impl Transcript {
    pub fn record<T>(oracle: &SharedOracle, logic: impl FnOnce(&SharedOracle) -> T) -> (T, Self) {
        let recorder = Arc::new(Recorder {
            oracle: oracle.clone(),
            exchanges: Mutex::default(),
        });
        let result = logic(&(recorder.clone() as SharedOracle));
        let exchanges = take(&mut *recorder.exchanges.lock());
        (result, Self(exchanges.into()))
    }

    /// Whether this oracle gives the same answers.
    pub fn holds(&self, oracle: &dyn Oracle) -> bool {
        oracle.confirms(&self.0)
    }

    /// Roughly the memory that it takes.
    pub fn bytes(&self) -> usize {
        let questions = self.0.iter().map(|(question, _)| question);
        size_of_val(&*self.0) + questions.map(Question::text_len).sum::<usize>()
    }

    pub fn topics(&self) -> BTreeSet<Topic> {
        let questions = self.0.iter().map(|(question, _)| question);
        questions.flat_map(Question::topics).collect()
    }
}
