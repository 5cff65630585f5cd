//! What the server's own checker cannot show. It is the oracle for the rest, in `e2e/cel.rs`.

use super::*;
use crate::{
    base::text::join,
    cel::library,
    schema::{Shape, resource_type},
};

/// The mistakes in an expression about a Pod. `?` marks one that may be meant.
fn mistakes_after(variables: &[(&str, &str)], source: &str) -> String {
    let catalog = Catalog::built_in();
    let pod = resource_type(Shape::built_in("v1", "Pod"));
    let mut environment = Environment::new(Rules::Runtime, &catalog, [("object", pod)]);
    for (name, source) in variables {
        environment.declare(name, source);
    }
    let found = environment.check(source).mistakes.into_iter();
    join(
        found.map(|own| format!("{}{own}", if own.is_certain { "" } else { "?" })),
        "\n",
    )
}

fn mistakes(source: &str) -> String {
    mistakes_after(&[], source)
}

#[test]
fn every_function_that_we_evaluate_has_a_signature() {
    let has = |name: &str| !signatures::overloads(name).is_empty();
    let lacking = library::names()
        .filter(|own| !own.starts_with('@') && !has(own) && !has(&format!(".{own}")));
    assert_eq!(join(lacking, " "), "");
}

#[test]
fn a_misspelt_field_is_found_however_it_is_read() {
    let found = "1:13: PodSpec has no field hostPid; did you mean hostPID?";
    assert_eq!(mistakes("object.spec.hostPid"), found);
    for source in [
        "has(object.spec.hostPid)",
        "object.?spec.?hostPid.orValue(false)",
        "object['spec'][?'hostPid'].hasValue()",
        "[object].exists(o, has(o.spec.hostPid))",
        "object.?spec.orValue({}).hostPid",
    ] {
        assert!(
            mistakes(source).ends_with(&found[6..]),
            "{source}: {}",
            mistakes(source)
        );
    }
}

#[test]
fn a_type_is_followed_through_variables_and_loops() {
    let all = [(
        "all",
        "object.spec.containers + object.spec.?initContainers.orValue([])",
    )];
    let source = "variables.all.map(c, c.ports).all(i, ports, ports.all(p, p.hostport > 0))";
    assert!(mistakes_after(&all, source).contains("did you mean hostPort?"));
}

#[test]
fn a_place_counts_lines_and_characters() {
    assert!(mistakes("'é' != '' &&\n  'é' != object.spce").starts_with("2:17: "));
}

#[test]
fn a_value_that_a_field_never_has_is_found() {
    assert_eq!(
        mistakes("object.spec.restartPolicy in ['Never', 'always']"),
        r#"1:40: this field is never "always"; did you mean Always?"#
    );
}

#[test]
fn what_runs_is_no_mistake_though_the_server_would_not_compile_it() {
    for source in [
        "object.spec.nodeName != null && object.spec.priority == 1.0",
        "size(object.spec) > 0 && 'a' in object.spec && object.spec.all(field, field != '')",
        "[1, 'a', object].size() == (true ? 3 : 'a')",
        "object.spec.?restartPolicy.orValue('unset') == 'unset'",
        "object.spec.volumes.orValue([]).all(v, v.name != '')",
        "object.spec.containers[0].readinessProbe.httpGet.port in [80, 'http']",
    ] {
        assert_eq!(mistakes(source), "", "{source}");
    }
}

#[test]
fn a_question_that_no_authorizer_is_asked_is_found() {
    let cases = [
        (
            "group('').resource('secret').namespace('a').check('get')",
            "1:31: there is no resource \"secret\"; did you mean secrets?",
        ),
        (
            "group('').resource('deployments')",
            "1:31: there is no resource \"deployments\"; did you mean deployments, in the group \"apps\"?",
        ),
        (
            "group('rbac').resource('roles')",
            "1:35: there is no resource \"roles.rbac\";",
        ),
        (
            "group('').resource('pods').subresource('logs')",
            "1:51: pods has no subresource logs; did you mean log?",
        ),
        (
            "group('').resource('nodes').check('read')",
            "1:46: \"read\" is not a verb that Kubernetes uses",
        ),
        (
            "path('/metrics').check('GET')",
            "1:35: \"GET\" is not a verb that Kubernetes uses; did you mean get?",
        ),
        (
            "group('').resource('secrets').check('get')",
            "?1:42: with no namespace(), this asks about secrets in all",
        ),
        (
            "group('example.com').resource('widgets').check('approve-all')",
            "?1:59: \"approve-all\" is not",
        ),
    ];
    for (call, expected) in cases {
        let found = mistakes(&format!("authorizer.{call}"));
        assert!(found.starts_with(expected), "{call}: {found}");
    }
}

#[test]
fn a_sound_question_is_left_alone() {
    for call in [
        "group('').resource('secrets').namespace('').check('list')",
        "group('').resource('nodes').subresource('metrics').check('get')",
        "group('').resource('pods/exec').namespace('a').check('create')",
        "group('').resource('users').check('impersonate')",
        "group('*').resource('*').check('*')",
        "group('metrics.k8s.io').resource('pods').check('get')",
        "group('').resource('nodes').check(string('our-own'))",
    ] {
        assert_eq!(mistakes(&format!("authorizer.{call}")), "", "{call}");
    }
}

#[test]
fn a_verb_is_followed_through_a_variable_and_a_loop() {
    let nodes = [("nodes", "authorizer.group('').resource('nodes')")];
    let found = mistakes_after(
        &nodes,
        "['get', 'lsit'].all(v, variables.nodes.check(v).allowed())",
    );
    assert_eq!(
        found,
        "1:9: \"lsit\" is not a verb that Kubernetes uses; did you mean list?"
    );
}

#[test]
fn no_chain_of_variables_makes_a_type_that_grows() {
    let doubling = vec![("v", "{variables.v: [variables.v]}"); 500];
    assert_eq!(mistakes_after(&doubling, "variables.v == variables.v"), "");
}
