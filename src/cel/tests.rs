use std::sync::Arc;

use serde_json::json;

use super::*;
use crate::{
    base::text::join,
    rbac::{Identity, Oracle, Question},
    testing::snapshot,
};

const NAMES: &[&str] = &["object", "authorizer", "namespaceObject", "effective"];
const CHECK: &str = "authorizer.path('/healthz').check('get').allowed()";

fn evaluate_with(
    oracle: Arc<dyn Oracle>,
    accounts: ServiceAccountGroups,
    variables: &[&str],
    source: &str,
) -> Result<bool, Fault> {
    let names: Vec<Name> = (0..variables.len())
        .map(|index| format!("v{index}").into())
        .collect();
    let variables = compile_variables(names.iter().zip(variables.iter().copied()), NAMES);
    let mut scope = Scope::new(&variables, Scope::BUDGET);
    scope.bind(
        "object",
        &json!({"many": (0..2000).collect::<Vec<_>>(), "text": "x".repeat(100_000)}),
    );
    scope.bind_authorizer(
        Authorizer {
            oracle,
            who: Identity::impersonated("jane", &["dev"]),
            accounts,
        },
        None,
    );
    scope.is_true(&Expression::compile(
        source,
        Declared {
            names: NAMES,
            variables: &variables,
        },
    ))
}

fn evaluate(variables: &[&str], source: &str) -> Result<bool, Fault> {
    evaluate_with(
        Arc::new(snapshot("").rbac),
        ServiceAccountGroups::Real,
        variables,
        source,
    )
}

#[test]
fn checks_cost_what_the_server_charges() {
    assert_eq!(evaluate(&[], &[CHECK; 2].join(" && ")), Ok(true));
    assert!(matches!(
        evaluate(&[], &format!("({}) || true", [CHECK; 3].join(" && "))),
        Err(Fault::Error(_))
    ));
    let reading = |count: usize| {
        join(
            (0..count).map(|index| format!("variables.v{index}")),
            " && ",
        )
    };
    assert_eq!(evaluate(&[CHECK; 29], &reading(28)), Ok(true));
    assert_eq!(evaluate(&[CHECK; 29], &reading(29)), Err(Fault::OverBudget));
    assert_eq!(
        evaluate(&["1 / 0 == 1", "variables.v0 || true"], "variables.v1"),
        Ok(true)
    );
}

#[test]
fn a_guardrails_account_is_authenticated_and_a_policys_is_not() {
    let source = "authorizer.serviceAccount('a', 'b').path('/api').check('get').allowed()";
    let verdict = |accounts| evaluate_with(Arc::new(snapshot("").rbac), accounts, &[], source);
    assert_eq!(
        [
            ServiceAccountGroups::Real,
            ServiceAccountGroups::AsInAdmission
        ]
        .map(verdict),
        [Ok(true), Ok(false)]
    );
}

#[test]
fn what_we_cannot_tell_is_never_a_verdict() {
    struct Down;
    impl Oracle for Down {
        fn ask(&self, _: &Question) -> Result<crate::rbac::Decision, crate::base::Gap> {
            Err(crate::base::Gap::new("down"))
        }
    }
    let unanswered = evaluate_with(
        Arc::new(Down),
        ServiceAccountGroups::Real,
        &[CHECK],
        "variables.v0 || true",
    );
    assert_eq!(unanswered, Err(Fault::Unknown("down".into())));
    assert_eq!(
        evaluate(&[], "[2, 1].sortBy(x, x) == [] || true"),
        Err(Fault::Unknown("1:8: unknown function sortBy".into()))
    );
}

#[test]
fn no_expression_crashes_or_stalls() {
    let doubling = |step: &str| {
        format!(
            "['xxxxxxxx']{}.size() > 0",
            format!(".map(a, {step})").repeat(40)
        )
    };
    let hostile = [
        "object.many.all(a, object.many.all(b, object.many.all(c, true))) || true".to_owned(),
        "object.many.all(a, object.many == object.many)".into(),
        "object.many.all(a, !object.text.contains('y'))".into(),
        "object.text.replace('x', object.text) != ''".into(),
        "object.text.split('').join(object.text) != ''".into(),
        "sets.contains(object.many, object.many)".into(),
        "'a'.matches('((a{1000}){1000}){1000}')".into(),
        "object.text.findAll('x*y|x').size() > 0".into(),
        "quantity('1e999999999').isInteger()".into(),
        doubling("a + a"),
        doubling("[a, a]"),
        format!("{}true{}", "(".repeat(5000), ")".repeat(5000)),
        format!("{}{} == []", "[".repeat(5000), "]".repeat(5000)),
        format!("1{} > 0", "+1".repeat(15_000)),
        format!("object{}", ".a".repeat(15_000)),
        format!("{}true", "true?true:".repeat(3000)),
        "x".repeat(40_000),
        "Thing{a: 1} == 1".into(),
    ];
    for source in hostile {
        let result = evaluate(&[], &source);
        assert!(
            matches!(result, Err(Fault::Unknown(_))),
            "{result:?} for {}",
            clip(&source, 80)
        );
    }
    assert_eq!(
        evaluate(
            &[],
            "object.many.map(a, a * 2).filter(a, a > 0).all(i, a, a > i)"
        ),
        Ok(true)
    );
}

#[test]
fn an_expression_may_nest_as_deep_as_the_docs_say() {
    let nested = |depth| format!("{}true{}", "(".repeat(depth), ")".repeat(depth));
    assert_eq!(evaluate(&[], &nested(200)), Ok(true));
    assert!(matches!(
        evaluate(&[], &nested(201)),
        Err(Fault::Unknown(_))
    ));
    // The shortest text that nests so deep gets the smallest stack.
    for opening in ["(", "[", "{", "f(", "a[", "a?", "-("] {
        assert!(evaluate(&[], &opening.repeat(250)).is_err());
    }
}

#[test]
fn a_unicode_class_may_be_repeated() {
    let matches = |text| {
        evaluate(
            &[],
            &format!(r"'{text}'.matches(r'^[\pL\d]{{1,63}}\P{{L}}?$')"),
        )
    };
    assert_eq!(
        ["a1", "é東1", "a-", "a-b", "€€"].map(matches),
        [true, true, true, false, false].map(Ok)
    );
}

#[test]
fn reads_are_known_from_the_text() {
    let reads = |source: &str| {
        Expression::compile(
            source,
            Declared {
                names: NAMES,
                variables: &[],
            },
        )
        .unwrap()
        .reads
    };
    let asking = |namespace: &str| {
        reads(&format!(
            "authorizer.group('').resource('x').namespace({namespace})"
        ))
        .namespaces
    };
    assert_eq!(
        ["namespaceObject.metadata.name", "'a'", "'a' + 'b'"]
            .map(|namespace| join(asking(namespace), ",")),
        ["", "a", "*"]
    );
    assert_eq!(
        join(
            reads("has(effective.mtls) && [1].all(effective, effective > 0)").effective,
            ","
        ),
        "mtls"
    );
    assert_eq!(join(reads("effective['mtls']").effective, ","), "*");
}
