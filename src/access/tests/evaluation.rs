use super::*;
use crate::{base::Truth, rbac::SharedOracle};

/// Whether Jane may get each of these pods, stopping at the first that she may not.
fn may_get(pods: &[&str], oracle: &SharedOracle) -> Truth {
    let questions = pods.iter().map(question_about);
    let mut answers = questions.map(|question| oracle.allows(&question.who, question.action));
    answers
        .find(|answer| *answer != Truth::Yes)
        .unwrap_or(Truth::Yes)
}

impl Stage {
    fn evaluate(&self, pods: &'static [&str]) -> JoinHandle<(Truth, ReadSet)> {
        self.finish(self.cache.begin(Age::MayBeExpired, usize::MAX), pods)
    }

    fn finish(
        &self,
        evaluation: Evaluation,
        pods: &'static [&str],
    ) -> JoinHandle<(Truth, ReadSet)> {
        let rbac = self.rbac.clone();
        tokio::spawn(async move {
            loop {
                let latest = rbac.lock().clone();
                if let Some(outcome) = evaluation.run(&latest, |oracle| may_get(pods, oracle)) {
                    return outcome;
                }
                evaluation.fetch(Lane::Change, usize::MAX).await;
            }
        })
    }

    /// What an evaluation of one pod read, when the server gave this reply.
    async fn read_set(&mut self, reply: Result<Decision, Failure>) -> ReadSet {
        let evaluation = self.evaluate(&["web"]);
        self.reply(reply).await;
        evaluation.await.unwrap().1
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
async fn an_answer_from_an_earlier_pass_does_not_outlive_a_revoke_when_a_watch_then_breaks() {
    let mut stage = Stage::new();
    let evaluation = stage.evaluate(&["a", "b"]);
    stage.reply(says(true)).await;
    let second = stage.request().await;
    stage.bind("jane", false);
    stage.lose_watch();
    assert!(second.send(webhook_allows()).is_ok());
    stage.reply(webhook_allows()).await;
    stage.reply(says(false)).await;
    assert_eq!(evaluation.await.unwrap().0, Truth::No);
}

#[tokio::test(start_paused = true)]
async fn a_failed_review_is_unknown_and_is_due_again() {
    let mut stage = Stage::new();
    let evaluation = stage.evaluate(&["a"]);
    stage.reply(fails(403)).await;
    let (truth, read_set) = evaluation.await.unwrap();
    assert_eq!(
        (truth.known(), read_set.recheck),
        (None, Some(Instant::now() + Duration::from_secs(3)))
    );
}

#[tokio::test(start_paused = true)]
async fn a_disputed_answer_is_due_again_when_it_expires() {
    let mut stage = Stage::new();
    let evaluation = stage.evaluate(&["a"]);
    stage.reply(says(false)).await;
    assert_eq!(
        evaluation.await.unwrap().1.recheck,
        Some(Instant::now() + millis(25))
    );
}

#[tokio::test(start_paused = true)]
async fn a_read_set_ends_when_another_binding_would_be_shown_as_the_cause() {
    let mut stage = Stage::new();
    let read_set = stage.read_set(says(true)).await;
    stage.bind_as("earlier", "jane", true);
    assert!(!read_set.holds(&stage.rbac.lock()));
}

#[tokio::test(start_paused = true)]
async fn a_read_set_ends_when_the_cause_that_it_showed_is_gone() {
    let mut stage = Stage::new();
    stage.exchange([says(true)]).await;
    stage.bind_as("earlier", "jane", true);
    let (_, read_set) = stage.evaluate(&["web"]).await.unwrap();
    stage.bind_as("earlier", "jane", false);
    assert!(!read_set.holds(&stage.rbac.lock()));
}

#[tokio::test(start_paused = true)]
async fn a_read_set_ends_with_a_revoke_that_came_while_its_logic_ran() {
    let mut stage = Stage::new();
    stage.exchange([says(true)]).await;
    let logic = |oracle: &SharedOracle| {
        let decision = oracle.ask(&question());
        stage.bind("jane", false);
        decision
    };
    let seen = stage.rbac.lock().clone();
    let (decision, read_set) = stage
        .cache
        .begin(Age::MayBeExpired, 1)
        .run(&seen, logic)
        .unwrap();
    assert!(decision.unwrap().allowed());
    assert!(!read_set.holds(&stage.rbac.lock()));
}

#[tokio::test(start_paused = true)]
async fn an_evaluation_on_request_takes_no_answer_from_before_the_request() {
    let mut stage = Stage::new();
    stage.exchange([says(true)]).await;
    sleep(millis(1)).await;
    let afresh = stage
        .cache
        .begin(Age::AskedSince(Instant::now()), usize::MAX);
    let evaluation = stage.finish(afresh, &["web"]);
    stage.reply(says(false)).await;
    assert_eq!(evaluation.await.unwrap().0, Truth::No);
}

#[tokio::test(start_paused = true)]
async fn an_evaluation_on_request_joins_no_review_from_before_the_request() {
    let mut stage = Stage::new();
    stage.fetch("web", Lane::Bulk);
    let earlier = stage.request().await;
    sleep(millis(1)).await;
    let afresh = stage
        .cache
        .begin(Age::AskedSince(Instant::now()), usize::MAX);
    let evaluation = stage.finish(afresh, &["web"]);
    sleep(millis(1)).await;
    assert!(earlier.send(says(true)).is_ok());
    stage.reply(says(false)).await;
    assert_eq!(evaluation.await.unwrap().0, Truth::No);
}

#[tokio::test(start_paused = true)]
async fn questions_past_the_limit_are_unknown_and_are_not_asked() {
    let mut stage = Stage::new();
    let evaluation = stage.finish(stage.cache.begin(Age::MayBeExpired, 1), &["a", "b"]);
    stage.reply(says(true)).await;
    let gap = crate::base::Gap::new("one status may rest on at most 1 checks");
    assert_eq!(evaluation.await.unwrap().0, Truth::Unknown(gap));
    assert!(stage.requests.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_fetch_asks_only_so_many_and_leaves_the_rest_for_later() {
    let mut stage = Stage::new();
    let evaluation = stage.cache.begin(Age::MayBeExpired, usize::MAX);
    let rbac = stage.rbac.lock().clone();
    let asks_all = |oracle: &SharedOracle| ["a", "b", "c"].map(|pod| may_get(&[pod], oracle));
    assert!(evaluation.run(&rbac, asks_all).is_none());
    tokio::join!(evaluation.fetch(Lane::Bulk, 1), stage.reply(says(true)));
    assert_eq!(evaluation.missed(), 2);
}

#[tokio::test(start_paused = true)]
async fn an_answer_given_while_a_watch_is_down_is_due_again() {
    let mut stage = Stage::new();
    stage.lose_watch();
    assert_eq!(
        stage.read_set(says(true)).await.recheck,
        Some(Instant::now() + Duration::from_secs(3))
    );
}

#[tokio::test(start_paused = true)]
async fn a_refusal_by_a_failed_authorizer_is_unknown() {
    let mut stage = Stage::new();
    let evaluation = stage.evaluate(&["a"]);
    stage.reply(webhook_is_down()).await;
    assert_eq!(evaluation.await.unwrap().0.known(), None);
}

#[tokio::test(start_paused = true)]
async fn a_status_leaves_an_expired_answer_to_the_refresher() {
    let mut stage = Stage::new();
    stage.exchange([says(true)]).await;
    sleep(Duration::from_secs(121)).await;
    assert_eq!(stage.evaluate(&["web"]).await.unwrap().0, Truth::Yes);
}

#[tokio::test(start_paused = true)]
async fn a_status_takes_no_disputed_answer_that_has_expired() {
    let mut stage = Stage::new();
    stage.exchange([says(false)]).await;
    sleep(millis(25)).await;
    assert!(
        stage.read_set(says(true)).await.answers[0]
            .decision
            .allowed()
    );
}

#[tokio::test(start_paused = true)]
async fn an_evaluation_for_a_caller_takes_no_expired_answer() {
    let mut stage = Stage::new();
    stage.exchange([says(true)]).await;
    sleep(Duration::from_secs(121)).await;
    let (cache, rbac) = (stage.cache.clone(), stage.rbac.lock().clone());
    let evaluation = cache.evaluate(&rbac, |oracle| may_get(&["web"], oracle));
    let (truth, ()) = tokio::join!(evaluation, stage.reply(says(false)));
    assert_eq!(truth, Truth::No);
}

#[tokio::test(start_paused = true)]
async fn a_lagging_allow_is_no_yes_for_a_status() {
    let mut stage = Stage::new();
    stage.bind("jane", false);
    let evaluation = stage.evaluate(&["web"]);
    for _ in 0..4 {
        stage.reply(says(true)).await;
    }
    let (truth, read_set) = evaluation.await.unwrap();
    assert_eq!(truth.known(), None);
    assert!(read_set.recheck.is_some());
}
