//! Answers that differ only in their verbs are stored together.

use prometheus::IntCounter;

use super::{super::answers::Answers, *};

fn answers() -> Answers {
    Answers::new(1 << 20, IntCounter::new("evictions", "Unread.").unwrap())
}

fn answer(verb: &str, allowed: bool) -> Answer {
    Answer::new(
        &question().with_verb(verb),
        says(allowed).unwrap(),
        None,
        Instant::now(),
        None,
        &Options::default(),
    )
}

fn stored(answers: &Answers, verb: &str) -> Option<bool> {
    let answer = answers.get(&question().with_verb(verb))?;
    Some(answer.decision.allowed())
}

#[test]
fn each_verb_has_its_own_answer() {
    let answers = answers();
    answers.insert(answer("get", true));
    answers.insert(answer("delete", false));
    assert_eq!(
        ["get", "delete", "list", ""].map(|verb| stored(&answers, verb)),
        [Some(true), Some(false), None, None]
    );
}

#[test]
fn an_answer_is_to_no_question_with_another_verb() {
    let answer = answer("get", true);
    assert!(answer.is_to(&question()));
    assert!(!answer.is_to(&question().with_verb("delete")));
}

#[test]
fn an_answer_is_to_no_question_that_differs_in_another_field() {
    let edits: [fn(&mut Question); 9] = [
        |question| question.who = Identity::user("jane", ["ops"]),
        |question| question.action.namespace = "x".into(),
        |question| question.action.group = "x".into(),
        |question| question.action.resource = "x".into(),
        |question| question.action.subresource = "x".into(),
        |question| question.action.name = "x".into(),
        |question| question.action.version = "x".into(),
        |question| question.action.path = Some("x".into()),
        |question| question.action.selectors = Some(Arc::default()),
    ];
    for edit in edits {
        let mut other = question();
        edit(&mut other);
        assert!(!answer("get", true).is_to(&other), "{other:?}");
    }
}

#[test]
fn a_new_answer_replaces_only_that_for_its_verb() {
    let answers = answers();
    answers.insert(answer("list", true));
    for _ in 0..100 {
        answers.insert(answer("get", true));
    }
    answers.insert(answer("get", false));
    assert_eq!(
        ["get", "list"].map(|verb| stored(&answers, verb)),
        [Some(false), Some(true)]
    );
}

#[test]
fn a_family_holds_its_question_once() {
    let answers = answers();
    let [get, list] = ["get", "list"].map(|verb| answers.insert(answer(verb, true)));
    assert!(Arc::ptr_eq(&get.about, &list.about));
}

#[test]
fn equal_decisions_are_held_once() {
    let answers = answers();
    let [get, list] = ["get", "list"].map(|verb| answers.insert(answer(verb, true)));
    assert!(Arc::ptr_eq(&get.decision, &list.decision));
}

#[test]
fn made_up_verbs_push_the_oldest_out() {
    let answers = answers();
    for n in 0..33 {
        answers.insert(answer(&format!("v{n}"), true));
    }
    assert_eq!(
        ["v0", "v1", "v32"].map(|verb| stored(&answers, verb)),
        [None, Some(true), Some(true)]
    );
}

#[tokio::test(start_paused = true)]
async fn each_verb_counts_as_a_decision() {
    let mut stage = Stage::new();
    for verb in ["get", "list"] {
        let asker = stage.ask_about(question().with_verb(verb));
        stage.reply(says(true)).await;
        asker.await.unwrap().unwrap();
    }
    assert_eq!(stage.metric("inforce_cache_entries"), 2.0);
}
