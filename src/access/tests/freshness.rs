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
async fn an_allow_is_asked_again_when_another_binding_takes_over() {
    let mut stage = Stage::new();
    stage.exchange([says(true)]).await;
    stage.bind_as("second", "jane", true);
    stage.bind("jane", false);
    stage.exchange([says(true)]).await;
}

#[tokio::test(start_paused = true)]
async fn an_answer_that_was_replaced_does_not_come_back_with_its_grant() {
    let mut stage = Stage::new();
    stage.exchange([says(true)]).await;
    stage.exchange([]).await;
    stage.bind("jane", false);
    stage.exchange([says(false)]).await;
    stage.bind("jane", true);
    stage.exchange([says(true)]).await;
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
async fn a_denial_in_flight_during_a_grant_is_not_served() {
    let mut stage = Stage::new();
    stage.bind("jane", false);
    let asker = stage.ask();
    let in_flight = stage.request().await;
    stage.bind("jane", true);
    assert!(in_flight.send(says(false)).is_ok());
    stage.reply(says(true)).await;
    assert!(asker.await.unwrap().unwrap());
}

#[tokio::test(start_paused = true)]
async fn a_reply_in_flight_when_a_watch_breaks_is_not_served() {
    let mut stage = Stage::new();
    let asker = stage.ask();
    let in_flight = stage.request().await;
    stage.lose_watch();
    assert!(in_flight.send(says(true)).is_ok());
    stage.reply(says(false)).await;
    assert!(!asker.await.unwrap().unwrap());
}

#[tokio::test(start_paused = true)]
async fn a_question_that_loses_eight_races_is_an_error() {
    let mut stage = Stage::new();
    let asker = stage.ask();
    for bound in [true, false].repeat(4) {
        let in_flight = stage.request().await;
        stage.bind("jane", !bound);
        assert!(in_flight.send(says(bound)).is_ok());
    }
    assert!(matches!(asker.await.unwrap(), Err(Error::Unavailable(_))));
    assert!(stage.requests.is_empty());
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
async fn an_allow_is_asked_again_after_its_ttl() {
    let mut stage = Stage::new();
    stage.exchange([says(true)]).await;
    sleep(Duration::from_secs(119)).await;
    stage.exchange([]).await;
    sleep(Duration::from_secs(2)).await;
    stage.exchange([says(true)]).await;
}

#[tokio::test(start_paused = true)]
async fn a_denial_is_asked_again_after_its_own_ttl() {
    let mut stage = Stage::new();
    stage.bind("jane", false);
    stage.exchange([says(false)]).await;
    sleep(Duration::from_secs(299)).await;
    stage.exchange([]).await;
    sleep(Duration::from_secs(2)).await;
    stage.exchange([says(false)]).await;
}

#[tokio::test(start_paused = true)]
async fn a_ttl_counts_from_before_the_review() {
    let mut stage = Stage::new();
    let asker = stage.ask();
    let in_flight = stage.request().await;
    sleep(Duration::from_secs(3)).await;
    assert!(in_flight.send(says(true)).is_ok());
    asker.await.unwrap().unwrap();
    sleep(Duration::from_secs(118)).await;
    assert!(!stage.exchange([says(false)]).await);
}

#[tokio::test(start_paused = true)]
async fn an_endless_ttl_still_follows_a_revoke() {
    let mut stage = Stage::with(Options {
        allow_ttl: Duration::MAX,
        deny_ttl: Duration::MAX,
        ..Options::default()
    });
    assert!(stage.exchange([says(true)]).await);
    stage.bind("jane", false);
    assert!(!stage.exchange([says(false)]).await);
}

#[tokio::test(start_paused = true)]
async fn while_a_watch_is_down_every_question_goes_to_the_server() {
    let mut stage = Stage::new();
    stage.exchange([says(true)]).await;
    stage.lose_watch();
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
    assert_eq!(
        json!(wire::Spec::new(Some(&key(&base).who), &key(&base).action)),
        base
    );
    let attributes = base["resourceAttributes"]
        .as_object()
        .unwrap()
        .keys()
        .map(|name| format!("/resourceAttributes/{name}"));
    for field in attributes.chain(["/user", "/uid", "/groups", "/extra"].map(String::from)) {
        let mut without = base.clone();
        without.pointer_mut(&field).unwrap().take();
        assert_ne!(key(&without), key(&base), "{field}");
    }
}

#[test]
fn the_front_table_tells_apart_questions_that_share_a_set() {
    let front = front::FrontCache::default();
    for pod in 0..1000 {
        front.put(&answer_to(question_about(pod)));
    }
    assert!((1000..2000).all(|pod| front.get(&question_about(pod)).is_none()));
}

#[test]
fn a_reader_cannot_bring_back_a_generation_that_was_withdrawn() {
    let generation = view::Generation::new(None);
    generation.advance(2);
    assert_eq!(generation.get(), None);
}
