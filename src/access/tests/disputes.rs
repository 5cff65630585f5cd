use super::*;
use crate::kube_io::scripted;

impl Stage {
    /// Another authorizer allows Jane, until that is believed.
    async fn settle_on_the_webhook(&mut self) {
        self.bind("jane", false);
        for life in [25, 100, 400, 1600, 6400, 0] {
            self.exchange([webhook_allows()]).await;
            sleep(millis(life)).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_lagging_allow_is_asked_again_before_it_is_served() {
    let mut stage = Stage::new();
    stage.bind("jane", false);
    assert!(!stage.exchange([says(true), says(true), says(false)]).await);
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_disagrees_is_served_but_does_not_stick() {
    let mut stage = Stage::new();
    assert!(!stage.exchange([says(false)]).await);
    sleep(millis(26)).await;
    assert!(stage.exchange([says(true)]).await);
}

#[tokio::test(start_paused = true)]
async fn a_failed_authorizer_is_passed_on_and_not_kept() {
    let mut stage = Stage::new();
    stage.bind("jane", false);
    stage.exchange([webhook_is_down()]).await;
    assert_eq!(
        stage
            .cache
            .check(&question())
            .await
            .unwrap()
            .evaluation_error(),
        Some("webhook down")
    );
    sleep(millis(26)).await;
    stage.exchange([says(false)]).await;
}

#[tokio::test(start_paused = true)]
async fn an_evaluation_error_is_read_from_the_server_and_written_for_a_caller() {
    let reply = json!({"status": {"allowed": false, "evaluationError": "webhook down"}});
    let client = scripted::client(move |_| std::future::ready(scripted::ok(reply.clone())));
    let decision = Server::new(client, Asking::AboutOthers)
        .review(&question())
        .await
        .unwrap();
    assert_eq!(decision.evaluation_error(), Some("webhook down"));
    assert_eq!(
        json!(wire::Status::from(decision))["evaluationError"],
        "webhook down"
    );
}

#[tokio::test(start_paused = true)]
async fn a_server_that_still_lags_is_not_waited_for_again() {
    let mut stage = Stage::new();
    stage.bind("jane", false);
    assert!(
        stage
            .exchange([says(true), says(true), says(true), says(true)])
            .await
    );
    sleep(millis(25)).await;
    assert!(stage.exchange([says(true)]).await);
}

#[tokio::test(start_paused = true)]
async fn another_authorizers_answer_settles_for_its_ttl() {
    let mut stage = Stage::new();
    stage.settle_on_the_webhook().await;
    sleep(Duration::from_secs(119)).await;
    assert!(stage.exchange([]).await);
}

#[tokio::test(start_paused = true)]
async fn a_new_disagreement_is_doubted_though_the_last_had_settled() {
    let mut stage = Stage::new();
    stage.settle_on_the_webhook().await;
    stage.bind("jane", true);
    assert!(!stage.exchange([says(false)]).await);
    sleep(millis(25)).await;
    assert!(stage.exchange([says(true)]).await);
}
