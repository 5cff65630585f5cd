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
async fn a_failed_review_is_retried() {
    assert!(Stage::new().exchange([fails(500), fails(429), says(true)]).await);
}

#[tokio::test(start_paused = true)]
async fn a_review_that_never_answers_is_an_error_and_is_not_stored() {
    let mut stage = Stage::new();
    let answered = timeout(Duration::from_secs(9), stage.ask()).await.expect("two tries of 4 s");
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
async fn a_load_that_panics_does_not_answer_for_ever() {
    let mut stage = Stage::new();
    let asker = stage.ask();
    drop(stage.request().await);
    assert!(matches!(asker.await.unwrap(), Err(Error::Unavailable(_))));
    assert!(stage.exchange([says(true)]).await);
}

#[tokio::test(start_paused = true)]
async fn reviews_keep_to_their_rate() {
    let stage = Stage::with(Options { reviews_per_second: 5, ..Options::default() });
    for pod in 0..10 {
        stage.ask_about(question_about(pod));
    }
    sleep(millis(900)).await;
    assert_eq!(stage.requests.len(), 5);
}

#[tokio::test(start_paused = true)]
async fn decisions_keep_to_their_memory() {
    let mut stage = Stage::with(Options { capacity_bytes: 5000, ..Options::default() });
    for pod in 0..20 {
        let asker = stage.ask_about(question_about(pod));
        stage.reply(says(true)).await;
        asker.await.unwrap().unwrap();
    }
    let metrics = stage.registry.render();
    let bytes = metrics.lines().find_map(|line| line.strip_prefix("inforce_cache_bytes ")).unwrap();
    assert!((1..=5000).contains(&bytes.parse().unwrap()), "{bytes}");
}

#[tokio::test(start_paused = true)]
async fn a_backlog_of_first_checks_holds_up_no_other_lane() {
    let stage = Stage::new();
    let fetch = |pod: usize, lane| {
        let cache = stage.cache.clone();
        tokio::spawn(async move { cache.fetch(&question_about(pod), lane).await });
    };
    for pod in 0..100 {
        fetch(pod, Lane::Bulk);
    }
    sleep(millis(100)).await;
    let first_checks = stage.requests.len();
    fetch(100, Lane::Change);
    fetch(101, Lane::Caller);
    sleep(millis(100)).await;
    assert_eq!(stage.requests.len(), first_checks + 2);
}

#[tokio::test(start_paused = true)]
async fn a_hit_allocates_nothing_even_after_an_unrelated_event() {
    let mut stage = Stage::new();
    stage.exchange([says(true)]).await;
    let question = question();
    let hits = || {
        for _ in 0..500 {
            assert!(stage.cache.check(&question).now_or_never().unwrap().unwrap().decision.allowed());
        }
    };
    hits();
    stage.bind("somebody-else", true);
    assert_eq!(allocation_counter::measure(hits).count_total, 0);
}
