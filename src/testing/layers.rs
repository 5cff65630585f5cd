//! Holds the layers of `docs/architecture.md`: a module imports only from those above it in this
//! list.

use std::{collections::BTreeSet, fs, path::Path};

use regex::Regex;
use walkdir::WalkDir;

const LAYERS: &[&[&str]] = &[
    &["base", "metrics"],
    &["rbac"],
    &["catalog"],
    &["kube_io"],
    &["access"],
    // The library ends here.
    &["login", "yaml"],
    &["finding", "quantity"],
    &["cel"],
    &["manifest", "schema"],
    &["storage"],
    &["crd"],
    &["model"],
    &["snapshot"],
    &["policy"],
    &["reach", "routes"],
    &["effective"],
    &["guardrail"],
    &["report"],
    &["source"],
    &["operator"],
    &["cli", "internals"],
];

/// These do I/O, and nothing but each other may import them.
const EDGES: [&str; 7] = [
    "kube_io",
    "access",
    "login",
    "source",
    "operator",
    "cli",
    "internals",
];

fn layer(module: &str) -> usize {
    let position = LAYERS.iter().position(|layer| layer.contains(&module));
    position.unwrap_or_else(|| panic!("src/{module} is in no layer"))
}

/// Each file of the product below a folder of `src`, with its text apart from tests and comments.
fn sources(folder: &str) -> Vec<(String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let comment = Regex::new(r"(?m)^\s*//.*$").unwrap();
    let test_item =
        Regex::new(r"(?ms)^#\[cfg\(test\)\]\nmod tests \{.*|^    #\[cfg\(test\)\]\n.*?^    \}$")
            .unwrap();
    let mut sources = Vec::new();
    for entry in WalkDir::new(root.join(folder))
        .into_iter()
        .map(Result::unwrap)
    {
        let name = entry
            .path()
            .strip_prefix(&root)
            .unwrap()
            .to_str()
            .unwrap()
            .to_owned();
        let is_test = name
            .split(['/', '.'])
            .any(|part| ["tests", "testing", "properties"].contains(&part));
        if name.ends_with(".rs") && !is_test {
            let text = fs::read_to_string(entry.path()).unwrap();
            sources.push((
                name,
                test_item
                    .replace_all(&comment.replace_all(&text, ""), "")
                    .into_owned(),
            ));
        }
    }
    sources
}

/// The modules that `crate::a` and `crate::{a::b, c}` name.
fn imports(text: &str) -> BTreeSet<&str> {
    let mut modules = BTreeSet::new();
    for rest in text.split("crate::").skip(1) {
        let mut depth = 0;
        let mut is_at_start = true;
        for token in rest.split_inclusive(|letter: char| !letter.is_alphanumeric() && letter != '_')
        {
            let word =
                token.trim_end_matches(|letter: char| !letter.is_alphanumeric() && letter != '_');
            if is_at_start && !word.is_empty() {
                modules.insert(word);
                is_at_start = false;
            }
            depth += i32::from(token.ends_with('{')) - i32::from(token.ends_with('}'));
            is_at_start |= depth == 1 && token.ends_with(',');
            if depth <= 0 {
                break;
            }
        }
    }
    modules
}

#[test]
fn imports_are_found_in_every_form() {
    let text = "use crate::{\n    a::{x, y::{z, w}},\n    b, c::d};\nuse crate::e::{f, g};\nfn f() { crate::h::i(j, k) }";
    assert_eq!(Vec::from_iter(imports(text)), ["a", "b", "c", "e", "h"]);
}

#[test]
fn a_module_imports_only_from_lower_layers() {
    for (file, text) in sources("") {
        let Some((module, _)) = file.split_once('/') else {
            assert!(
                ["lib.rs", "main.rs"].contains(&file.as_str()),
                "src/{file} belongs in a folder"
            );
            continue;
        };
        for imported in imports(&text)
            .into_iter()
            .filter(|&imported| imported != module)
        {
            assert!(
                layer(imported) < layer(module),
                "src/{file} may not import {imported}"
            );
            assert!(
                EDGES.contains(&module) || !EDGES.contains(&imported),
                "src/{file} is pure, and {imported} is not"
            );
        }
    }
}

#[test]
fn no_subject_of_policy_imports_another() {
    let files = sources("policy");
    let subjects: BTreeSet<&str> = files.iter().filter_map(|(file, _)| subject(file)).collect();
    for (file, text) in &files {
        for other in subjects
            .iter()
            .filter(|&&other| subject(file).is_some_and(|own| own != other))
        {
            let import = Regex::new(&format!(r"(policy|super)::(\{{[^;]*?)?\b{other}\b")).unwrap();
            assert!(
                !import.is_match(text),
                "src/{file} may not import policy::{other}"
            );
        }
    }
}

fn subject(file: &str) -> Option<&str> {
    Some(file.strip_prefix("policy/")?.split_once('/')?.0)
}
