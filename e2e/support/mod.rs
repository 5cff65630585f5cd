//! What the tests and the benchmarks share.

mod client;
pub mod cluster;
pub mod objects;
pub mod operator;
pub mod proxy;
mod rollouts;
pub mod tenants;

use std::{
    fmt::Debug,
    io::Write,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use serde_json::Value;

pub use self::{cluster::Cluster, objects::*, operator::Operator};

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");
pub const INFORCE: &str = env!("CARGO_BIN_EXE_inforce");

/// Polls until the probe gives what is expected. The deadline only keeps a failing test from
/// hanging.
pub async fn until<T: PartialEq<E> + Debug, E: Debug>(
    expected: E,
    mut probe: impl AsyncFnMut() -> T,
) {
    let deadline = Instant::now() + Duration::from_secs(100);
    let mut pause = Duration::from_millis(1);
    loop {
        let seen = probe().await;
        if seen == expected {
            return;
        }
        assert!(
            Instant::now() < deadline,
            "still {seen:#?}, expected {expected:#?}"
        );
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(Duration::from_millis(100));
    }
}

#[derive(Debug)]
pub struct Output {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Output {
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, 0, "{self:#?}");
        self.out
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|_| panic!("{self:#?}"))
    }
}

/// A program that cannot find the user's kubeconfig, with its arguments split at spaces.
pub fn command(program: &str, args: &str) -> Command {
    let mut command = Command::new(program);
    command
        .args(args.split_whitespace())
        .current_dir(ROOT)
        .env("KUBECONFIG", "/nonexistent");
    for inherited in [
        "KUBERNETES_SERVICE_HOST",
        "CLICOLOR_FORCE",
        "HTTPS_PROXY",
        "https_proxy",
        "HTTP_PROXY",
        "http_proxy",
        "NO_PROXY",
        "no_proxy",
        "RUST_LOG",
    ] {
        command.env_remove(inherited);
    }
    command
}

pub fn run(command: &mut Command, input: &str) -> Output {
    let spawned = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn();
    let mut child = spawned
        .unwrap_or_else(|error| panic!("{command:?}: {error}; `make test` installs the tools"));
    let mut stdin = child.stdin.take().unwrap();
    let output = std::thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input.as_bytes()));
        child.wait_with_output().unwrap()
    });
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Output {
        code: output.status.code().unwrap_or(-1),
        out: text(output.stdout),
        err: text(output.stderr),
    }
}

/// The sum of the series whose name and labels hold every one of the words.
pub fn sum(metrics: &str, words: &str) -> f64 {
    let series = metrics
        .lines()
        .filter(|line| !line.starts_with('#') && words.split(' ').all(|word| line.contains(word)));
    series
        .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
        .sum()
}

/// A string as it is, and any other value as JSON.
pub fn text(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), str::to_owned)
}

pub fn texts(list: &Value) -> Vec<String> {
    list.as_array().unwrap().iter().map(text).collect()
}

/// One field of each item of a list, as text.
pub fn column(list: &Value, field: &str) -> Vec<String> {
    list.as_array()
        .into_iter()
        .flatten()
        .map(|item| text(&item[field]))
        .collect()
}

/// `True`, `False`, `Unknown`, or empty.
pub fn condition(status: &Value, kind: &str) -> String {
    let found = status["conditions"]
        .as_array()
        .into_iter()
        .flatten()
        .find(|condition| condition["type"] == kind);
    found
        .and_then(|condition| condition["status"].as_str())
        .unwrap_or_default()
        .to_owned()
}

pub fn pick<'a>(random: &mut fastrand::Rng, choices: &[&'a str]) -> &'a str {
    choices[random.usize(..choices.len())]
}
