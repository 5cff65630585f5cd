//! Our CEL against the API server's: each line of `fixtures/expressions.cel` must give the same
//! text, or fail in both, and each of `fixtures/edges.cel` the same verdict.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::{admission::native, support::*};

#[tokio::test(flavor = "multi_thread")]
async fn the_libraries_agree_with_the_server() {
    let cluster = Cluster::bare("");
    let expressions: Vec<&str> = include_str!("fixtures/expressions.cel")
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with("//"))
        .collect();
    let validation = |(index, expression): (usize, &&str)| json!({"expression": "false", "message": format!("{index} fails"), "messageExpression": format!("'{index} is ' + string({expression}) + '.'")});
    let validations: Vec<Value> = expressions.iter().enumerate().map(validation).collect();
    // The server cuts warnings short once they are long in all, so each object meets only a few
    // policies.
    let mut probes = Vec::new();
    for (index, chunk) in validations.chunks(12).enumerate() {
        let policy = json!({"validations": chunk, "matchConstraints": {"objectSelector": {"matchLabels": {"p": index.to_string()}}}});
        cluster
            .put_all(&native(
                &format!("p{index}"),
                policy,
                json!({"validationActions": ["Warn"]}),
            ))
            .await;
        probes.push(object(
            "ConfigMap",
            &format!("default/c{index}"),
            json!({"metadata": {"labels": {"p": index.to_string()}}, "data": {"a": "1", "b.c-d": "x"}}),
        ));
    }
    let theirs = || {
        cluster
            .kubectl("create --dry-run=server -f -", &list(&probes))
            .err
    };
    let last = format!("'p{}'", probes.len() - 1);
    until(true, async || theirs().contains(&last)).await;
    let ours = cluster
        .inforce("preflight -f - -o json --no-dry-run", &list(&probes))
        .json();
    let objects = ours["objects"].as_array().unwrap();
    let warnings = objects
        .iter()
        .flat_map(|object| texts(&object["admission"]["warnings"]));
    let ours: Vec<String> = warnings
        .map(|warning| format!("Warning: {warning}"))
        .collect();
    let theirs = theirs();
    let differences: Vec<_> = expressions
        .iter()
        .zip(ours.iter().zip(theirs.lines()))
        .filter(|(_, (ours, theirs))| ours != theirs)
        .collect();
    assert_eq!(
        [ours.len(), theirs.lines().count()],
        [expressions.len(); 2],
        "{theirs}"
    );
    assert!(differences.is_empty(), "{differences:#?}");
}

/// A policy that holds only this expression, and a ConfigMap that meets only that policy.
fn probe(index: usize, expression: &str) -> ([Value; 2], Value) {
    let labels = json!({"p": index.to_string()});
    let policy = json!({
        "matchConstraints": {"objectSelector": {"matchLabels": labels}},
        "validations": [{"expression": expression, "message": "is false"}],
    });
    let data = json!({
        "a": "x", "bad": "(", "look": "(?!a)", "star": "*a", "day": "1d", "num": "5", "junk": "5sx",
        "empty": "", "date": "2020-01-01", "spaced": "2020-01-01 00:00:00Z",
    });
    let deny = json!({"validationActions": ["Deny"]});
    let body = json!({"metadata": {"labels": labels}, "data": data});
    (
        native(&format!("p{index}"), policy, deny),
        object("ConfigMap", &format!("default/c{index}"), body),
    )
}

fn outcome(refusal: Option<&str>) -> &'static str {
    match refusal {
        None => "true",
        Some(message) if message.ends_with("is false") => "false",
        Some(_) => "an error",
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_edge_of_the_language_gives_the_servers_verdict_or_none() {
    let cluster = Cluster::bare("");
    let lines = include_str!("fixtures/edges.cel").lines();
    let (mut expressions, mut policies, mut objects) = (Vec::new(), Vec::new(), Vec::new());
    for (index, expression) in lines.chain(["false"]).enumerate() {
        let (policy, object) = probe(index, expression);
        if cluster.admin.dry_create(&policy[0]).await.0 == 201 {
            expressions.push(expression);
            policies.extend(policy);
            objects.push(object);
        }
    }
    cluster.put_all(&policies).await;
    let last = objects.last().unwrap();
    until(422, async || cluster.admin.dry_create(last).await.0).await;

    let from = cluster.file(&list(&policies));
    let args = format!("preflight -f - -o json --from {from} --as admin --as-group system:masters");
    let report = cluster.inforce(&args, &list(&objects)).json();
    let (mut differences, mut unknown) = (Vec::new(), Vec::new());
    for (index, expression) in expressions.iter().enumerate() {
        let (_, reply) = cluster.admin.dry_create(&objects[index]).await;
        let theirs = outcome(reply["message"].as_str());
        let admission = &report["objects"][index]["admission"];
        let ours = outcome(admission["messages"][0].as_str());
        if admission["unknown"] != json!([]) {
            unknown.push(expression);
        } else if ours != theirs {
            differences.push(format!("{expression} is {theirs}, not {ours}"));
        }
    }
    assert!(differences.is_empty(), "{differences:#?}");
    assert!(unknown.len() * 20 < expressions.len(), "{unknown:#?}");
}

/// `_` stands for another expression.
const FORMS: &str = "_ + _ ; _ - _ ; _ * _ ; _ == _ ; _ < _ ; _ && _ ; !_ ; _ ? _ : _ ; _ in _ ; _[_] ; _[?_] ; _.a ; _.?a ; has(_.a) ; \
    [_] ; [_, _] ; [?_] ; {_: _} ; {'a': _, 'b': _} ; size(_) ; string(_) ; int(_) ; dyn(_) ; type(_) == type(_) ; optional.of(_) ; \
    _.orValue(_) ; _.or(_) ; _.value() ; _.hasValue() ; _.optMap(x, _) ; _.contains(_) ; _.indexOf(_) ; _.split(_) ; _.join() ; _.sum() ; \
    _.max() ; _.first() ; _.all(x, _) ; _.all(x, x == _) ; _.map(x, x) ; _.map(x, _) ; _.filter(x, _) ; _.exists(k, v, v == _) ; \
    _.transformList(k, v, k) ; _.transformMap(k, v, _) ; sets.contains(_, _) ; quantity(_) ; _.isLessThan(_) ; _.getHours() ; \
    '%s'.format([_]) ; '%d %s'.format([_, _])";
const LEAVES: &str = "1 ; 2u ; 1.5 ; 'a' ; '1' ; true ; null ; [] ; [1] ; ['a'] ; {} ; {'a': 1} ; object ; object.a ; object.?a ; \
    optional.none() ; optional.of('a') ; request.name ; request.userInfo ; request.userInfo.groups ; request.dryRun ; \
    namespaceObject.metadata.labels ; duration('1s') ; quantity('1') ; variables.text ; variables.maybe ; variables.none";

fn random_expression(random: &mut fastrand::Rng, depth: usize) -> String {
    let mut choose = |all: &'static str| pick(random, &Vec::from_iter(all.split(" ; ")));
    if depth == 0 {
        return choose(LEAVES).into();
    }
    let mut parts = choose(FORMS).split('_');
    let first = parts.next().unwrap().to_owned();
    parts.fold(first, |text, rest| {
        let depth = random.usize(..depth);
        format!("{text}({}){rest}", random_expression(random, depth))
    })
}

#[tokio::test(flavor = "multi_thread")]
async fn lint_refuses_the_expressions_that_the_server_does() {
    let cluster = Cluster::bare("");
    let setting = |name, default| std::env::var(name).map_or(default, |own| own.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(setting("SEED", 15));
    let mut expressions =
        Vec::from_iter(include_str!("fixtures/edges.cel").lines().map(String::from));
    for _ in 0..setting("COUNT", 300) {
        let expression = random_expression(&mut random, 2);
        // The first shows whether it compiles, and the second something of its type.
        let other = random_expression(&mut random, 0);
        expressions.extend([
            format!("[{expression}].size() > 0"),
            format!("[{expression}, {other}].size() > 0"),
        ]);
    }
    let variables = json!([
        {"name": "text", "expression": "'a'"}, {"name": "maybe", "expression": "optional.of(1)"}, {"name": "none", "expression": "[]"},
    ]);
    let policies = Vec::from_iter(expressions.iter().enumerate().map(|(index, expression)| {
        let [mut policy, _] = probe(index, expression).0;
        policy["spec"]["variables"] = variables.clone();
        policy
    }));

    let report = cluster
        .inforce("lint -f - -o json", &list(&policies))
        .json();
    let errors = report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|own| own["severity"] == "error");
    let ours: BTreeMap<String, &Value> = errors
        .map(|own| (text(&own["object"]), &own["message"]))
        .collect();
    let mut differences = Vec::new();
    for (index, policy) in policies.iter().enumerate() {
        let (code, reply) = cluster.admin.dry_create(policy).await;
        let ours = ours.get(&format!("ValidatingAdmissionPolicy/p{index}"));
        // On a few, such as `[?object]`, the server's own checker panics, and there is no reply.
        if code != 0 && (code == 201) != ours.is_none() {
            let theirs = text(&reply["message"]);
            let theirs = theirs
                .split("failed: ")
                .last()
                .unwrap()
                .lines()
                .next()
                .unwrap();
            differences.push(format!(
                "{}: the server {theirs}; lint {ours:?}",
                expressions[index]
            ));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
    assert!(
        (expressions.len() / 5..expressions.len() * 4 / 5).contains(&ours.len()),
        "{}",
        ours.len()
    );
}
