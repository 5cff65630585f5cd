use super::*;

#[tokio::test(start_paused = true)]
async fn a_revoke_or_a_grant_is_asked_about_again() {
    let mut stage = Stage::new();
    for bound in [true, false, true] {
        stage.bind("jane", bound);
        assert_eq!(stage.exchange([says(bound)]).await, bound);
        assert_eq!(stage.exchange([]).await, bound);
    }
}

#[tokio::test(start_paused = true)]
async fn an_event_that_leaves_the_granting_binding_alone_costs_no_review() {
    let mut stage = Stage::new();
    stage.exchange([says(true)]).await;
    stage.put_role(json!({"edited": "yes"}));
    stage.bind_as("second", "jane", true);
    assert!(stage.exchange([]).await);
}

#[tokio::test(start_paused = true)]
async fn a_reply_in_flight_during_a_revoke_reaches_neither_the_asker_nor_a_joiner() {
    let mut stage = Stage::new();
    let asker = stage.ask();
    let in_flight = stage.request().await;
    stage.bind("jane", false);
    let joiner = stage.ask();
    sleep(millis(1)).await;
    assert!(in_flight.send(says(true)).is_ok());
    stage.reply(says(false)).await;
    assert!(!asker.await.unwrap().unwrap() && !joiner.await.unwrap().unwrap());
}

#[tokio::test(start_paused = true)]
async fn a_grant_that_came_and_went_in_flight_is_not_served() {
    let mut stage = Stage::new();
    stage.bind("jane", false);
    let asker = stage.ask();
    for _ in 0..3 {
        stage.reply(says(true)).await;
    }
    let last_try = stage.request().await;
    stage.bind("jane", true);
    stage.bind("jane", false);
    assert!(last_try.send(says(true)).is_ok());
    stage.reply(says(false)).await;
    assert!(!asker.await.unwrap().unwrap());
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
    stage.exchange([Ok(Decision { evaluation_error: "webhook down".into(), ..Decision::default() })]).await;
    assert_eq!(stage.cache.check(&question()).await.unwrap().decision.evaluation_error(), Some("webhook down"));
    sleep(millis(26)).await;
    stage.exchange([says(false)]).await;
}

#[tokio::test(start_paused = true)]
async fn an_allow_is_asked_again_after_its_ttl() {
    let mut stage = Stage::new();
    stage.exchange([says(true)]).await;
    sleep(Duration::from_secs(119)).await;
    stage.exchange([]).await;
    sleep(Duration::from_secs(2)).await;
    stage.exchange([says(true)]).await;
}

#[tokio::test(start_paused = true)]
async fn an_endless_ttl_still_follows_a_revoke() {
    let mut stage = Stage::with(Options { allow_ttl: Duration::MAX, deny_ttl: Duration::MAX, ..Options::default() });
    assert!(stage.exchange([says(true)]).await);
    stage.bind("jane", false);
    assert!(!stage.exchange([says(false)]).await);
}

#[tokio::test(start_paused = true)]
async fn while_a_watch_is_down_every_question_goes_to_the_server() {
    let mut stage = Stage::new();
    stage.exchange([says(true)]).await;
    stage.cache.rbac().publish(&stage.rbac.lock(), false);
    for allowed in [false, true, false] {
        assert_eq!(stage.exchange([says(allowed)]).await, allowed);
    }
}

#[tokio::test(start_paused = true)]
async fn after_a_pause_every_question_goes_to_the_server() {
    let mut stage = Stage::new();
    stage.exchange([says(true)]).await;
    stage.heartbeat.abort();
    sleep(Duration::from_secs(4)).await;
    assert!(!stage.exchange([says(false)]).await);
}

#[test]
fn the_key_holds_everything_that_a_review_holds() {
    let base = json!({"user": "u", "uid": "1", "groups": ["g"], "extra": {"k": ["v"]}, "resourceAttributes": {
        "namespace": "n", "verb": "v", "group": "g", "version": "1", "resource": "r", "subresource": "s", "name": "n",
        "fieldSelector": {"rawSelector": "a=b"}, "labelSelector": {"rawSelector": "a=b"},
    }});
    let key = |spec: &serde_json::Value| {
        let spec: wire::Spec = serde_json::from_value(spec.clone()).unwrap();
        Question::new(&spec.identity(), spec.action().unwrap())
    };
    assert_eq!(json!(wire::Spec::new(Some(&key(&base).who), &key(&base).action)), base);
    let attributes =
        base["resourceAttributes"].as_object().unwrap().keys().map(|name| format!("/resourceAttributes/{name}"));
    for field in attributes.chain(["/user", "/uid", "/groups", "/extra"].map(String::from)) {
        let mut without = base.clone();
        without.pointer_mut(&field).unwrap().take();
        assert_ne!(key(&without), key(&base), "{field}");
    }
}
