use super::*;
use crate::base::Truth;

impl AsRef<Rbac> for Rbac {
    fn as_ref(&self) -> &Self {
        self
    }
}

impl Stage {
    /// Evaluates whether Jane may get each of these pods, stopping at the first that she may not.
    fn evaluate(&self, pods: &'static [&str]) -> JoinHandle<(Truth, ReadSet)> {
        let cache = self.cache.clone();
        let rbac = self.rbac.clone();
        tokio::spawn(async move {
            let logic = |_: &Rbac, oracle: &crate::rbac::SharedOracle| {
                let questions = pods.iter().map(question_about);
                let mut answers = questions.map(|question| oracle.allows(&question.who, question.action.clone()));
                answers.find(|answer| *answer != Truth::Yes).unwrap_or(Truth::Yes)
            };
            cache.evaluate(Lane::Change, || Arc::new(rbac.lock().clone()), logic).await
        })
    }
}

#[tokio::test(start_paused = true)]
async fn a_read_set_holds_until_an_answer_in_it_changes() {
    let mut stage = Stage::new();
    let evaluation = stage.evaluate(&["a"]);
    stage.reply(says(true)).await;
    let (truth, read_set) = evaluation.await.unwrap();
    assert_eq!((truth, read_set.recheck), (Truth::Yes, None));
    stage.bind("somebody-else", true);
    assert!(read_set.holds(&stage.rbac.lock()));
    stage.bind("jane", false);
    assert!(!read_set.holds(&stage.rbac.lock()));
}

#[tokio::test(start_paused = true)]
async fn an_answer_from_an_earlier_pass_does_not_outlive_a_revoke() {
    let mut stage = Stage::new();
    let evaluation = stage.evaluate(&["a", "b"]);
    stage.reply(says(true)).await;
    let second = stage.request().await;
    stage.bind("jane", false);
    assert!(second.send(says(false)).is_ok());
    // The second question is asked again as a race, and then the first.
    stage.reply(says(false)).await;
    stage.reply(says(false)).await;
    assert_eq!(evaluation.await.unwrap().0, Truth::No);
}

#[tokio::test(start_paused = true)]
async fn a_failed_review_is_unknown_and_is_due_again() {
    let mut stage = Stage::new();
    let evaluation = stage.evaluate(&["a"]);
    stage.reply(fails(403)).await;
    let (truth, read_set) = evaluation.await.unwrap();
    assert_eq!((truth.known(), read_set.recheck), (None, Some(Instant::now() + Duration::from_secs(3))));
}

#[tokio::test(start_paused = true)]
async fn a_disputed_answer_is_due_again_when_it_expires() {
    let mut stage = Stage::new();
    let evaluation = stage.evaluate(&["a"]);
    stage.reply(says(false)).await;
    assert_eq!(evaluation.await.unwrap().1.recheck, Some(Instant::now() + millis(25)));
}
