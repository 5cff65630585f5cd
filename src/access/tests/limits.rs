use super::*;

#[tokio::test(start_paused = true)]
async fn identical_concurrent_misses_cost_one_review() {
    let mut stage = Stage::new();
    let askers: Vec<_> = (0..10).map(|_| stage.ask()).collect();
    sleep(millis(100)).await;
    assert_eq!(stage.requests.len(), 1);
    stage.reply(says(true)).await;
    for asker in askers {
        assert!(asker.await.unwrap().unwrap());
    }
}

#[tokio::test(start_paused = true)]
async fn a_miss_that_was_answered_while_it_queued_costs_no_review() {
    let mut stage = Stage::new();
    stage.exchange([says(true)]).await;
    assert!(stage.cache.fetch(&question(), Lane::Bulk).await.is_ok());
    assert!(stage.requests.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_failed_review_is_retried() {
    assert!(
        Stage::new()
            .exchange([fails(500), fails(429), says(true)])
            .await
    );
}

#[tokio::test(start_paused = true)]
async fn a_broken_connection_is_retried() {
    assert!(
        Stage::new()
            .exchange([Err(Failure::unreachable("it was reset")), says(true)])
            .await
    );
}

#[tokio::test(start_paused = true)]
async fn a_retry_waits_as_long_as_the_server_asks() {
    let mut stage = Stage::new();
    stage.ask();
    let status =
        serde_json::from_value(json!({"code": 429, "details": {"retryAfterSeconds": 2}})).unwrap();
    stage.reply(Err(Failure::Answered(status))).await;
    sleep(millis(1900)).await;
    assert!(stage.requests.is_empty());
    stage.reply(says(true)).await;
}

#[tokio::test(start_paused = true)]
async fn a_review_that_never_answers_is_an_error_and_is_not_stored() {
    let mut stage = Stage::new();
    let answered = timeout(Duration::from_secs(9), stage.ask())
        .await
        .expect("two tries of 4 s");
    assert!(matches!(answered.unwrap(), Err(Error::Unavailable(_))));
    while stage.requests.try_recv().is_ok() {}
    assert!(stage.exchange([says(true)]).await);
}

#[tokio::test(start_paused = true)]
async fn a_refused_review_is_an_error_at_once() {
    let mut stage = Stage::new();
    let asker = stage.ask();
    stage.reply(fails(403)).await;
    assert!(matches!(asker.await.unwrap(), Err(Error::Refused(_))));
}

#[tokio::test(start_paused = true)]
async fn a_failure_whose_caller_hung_up_reaches_no_later_caller() {
    let mut stage = Stage::new();
    let asker = stage.ask();
    let in_flight = stage.request().await;
    asker.abort();
    assert!(in_flight.send(fails(403)).is_ok());
    sleep(millis(1)).await;
    assert!(stage.exchange([says(true)]).await);
}

#[tokio::test(start_paused = true)]
async fn a_load_that_panics_does_not_answer_for_ever() {
    let mut stage = Stage::new();
    let asker = stage.ask();
    drop(stage.request().await);
    assert!(matches!(asker.await.unwrap(), Err(Error::Unavailable(_))));
    assert!(stage.exchange([says(true)]).await);
}

#[tokio::test(start_paused = true)]
async fn a_load_whose_runtime_stopped_before_it_ran_does_not_answer_for_ever() {
    let mut stage = Stage::new();
    let other = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build()
        .unwrap();
    let entered = other.enter();
    let answered = stage.cache.check(&question()).now_or_never();
    drop(entered);
    other.shutdown_background();
    assert!(answered.is_none());
    assert!(matches!(
        stage.ask().await.unwrap(),
        Err(Error::Unavailable(_))
    ));
    assert!(stage.exchange([says(true)]).await);
}

#[tokio::test(start_paused = true)]
async fn reviews_keep_to_their_rate() {
    let stage = Stage::with(Options {
        reviews_per_second: 5,
        ..Options::default()
    });
    for pod in 0..10 {
        stage.ask_about(question_about(pod));
    }
    sleep(millis(900)).await;
    assert_eq!(stage.requests.len(), 5);
}

#[tokio::test(start_paused = true)]
async fn retries_keep_to_the_rate_too() {
    let mut stage = Stage::with(Options {
        reviews_per_second: 1,
        ..Options::default()
    });
    stage.ask();
    stage.reply(fails(500)).await;
    sleep(millis(900)).await;
    assert!(stage.requests.is_empty());
    stage.reply(says(true)).await;
}

#[tokio::test(start_paused = true)]
async fn decisions_keep_to_their_memory() {
    let mut stage = Stage::with(Options {
        capacity_bytes: 5000,
        ..Options::default()
    });
    for pod in 0..20 {
        let asker = stage.ask_about(question_about(pod));
        stage.reply(says(true)).await;
        asker.await.unwrap().unwrap();
    }
    let bytes = stage.metric("inforce_cache_bytes");
    assert!((1.0..=5000.0).contains(&bytes), "{bytes}");
}

#[tokio::test(start_paused = true)]
async fn a_large_question_counts_for_its_size() {
    let mut stage = Stage::new();
    let asker = stage.ask_about(question_about("x".repeat(10_000)));
    stage.reply(says(true)).await;
    asker.await.unwrap().unwrap();
    assert!(stage.metric("inforce_cache_bytes") > 10_000.0);
}

#[test]
fn the_front_table_takes_no_large_answer() {
    let (front, question) = (
        front::FrontCache::default(),
        question_about("x".repeat(10_000)),
    );
    front.put(&answer_to(question.clone()));
    assert!(front.get(&question).is_none());
}

#[tokio::test(start_paused = true)]
async fn a_backlog_of_first_checks_holds_up_no_other_lane() {
    let stage = Stage::new();
    for pod in 0..100 {
        stage.fetch(pod, Lane::Bulk);
    }
    sleep(millis(100)).await;
    let first_checks = stage.requests.len();
    stage.fetch(100, Lane::Change);
    stage.fetch(101, Lane::Caller);
    sleep(millis(100)).await;
    assert_eq!(stage.requests.len(), first_checks + 2);
}

#[tokio::test(start_paused = true)]
async fn a_backlog_of_first_checks_takes_few_turns_of_the_rate() {
    let mut stage = Stage::with(Options {
        reviews_per_second: 10,
        ..Options::default()
    });
    for pod in 0..100 {
        stage.fetch(pod, Lane::Bulk);
    }
    let asker = stage.ask();
    for _ in 0..5 {
        stage.reply(says(true)).await;
    }
    assert!(timeout(millis(1), asker).await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_caller_is_turned_away_at_once_when_512_are_waiting() {
    let stage = Stage::new();
    let askers: Vec<_> = (0..16 + 512)
        .map(|pod| stage.ask_about(question_about(pod)))
        .collect();
    sleep(millis(1)).await;
    assert!(!askers.iter().any(JoinHandle::is_finished));
    assert!(matches!(
        stage.cache.check(&question()).now_or_never(),
        Some(Err(Error::Overloaded))
    ));
}

#[tokio::test(start_paused = true)]
async fn a_caller_waits_5_seconds_for_a_place() {
    let stage = Stage::new();
    for pod in 0..16 {
        stage.ask_about(question_about(pod));
    }
    let started = Instant::now();
    assert!(matches!(stage.ask().await.unwrap(), Err(Error::Overloaded)));
    assert_eq!(started.elapsed(), Duration::from_secs(5));
}

#[tokio::test(start_paused = true)]
async fn a_hit_allocates_nothing_even_after_an_unrelated_event() {
    let mut stage = Stage::new();
    stage.exchange([says(true)]).await;
    let question = question();
    let hits = || {
        for _ in 0..500 {
            assert!(
                stage
                    .cache
                    .check(&question)
                    .now_or_never()
                    .unwrap()
                    .unwrap()
                    .allowed()
            );
        }
    };
    hits();
    stage.bind("somebody-else", true);
    assert_eq!(allocation_counter::measure(hits).count_total, 0);
}
