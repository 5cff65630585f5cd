//! Reviews over HTTPS, and commands on a dump.

use std::time::Instant;

use crate::{
    figures::{Figure, row},
    support::{cluster::REVIEWS, *},
    synthetic::Synthetic,
};

const SCRIPT: &str = r#"
local requests, next = {}, 0
function init()
  local headers = {["Content-Type"] = "application/json", Authorization = "Bearer " .. os.getenv("TOKEN")}
  for n = 0, 999 do
    requests[n] = wrk.format("POST", nil, headers, string.format(
      '{"apiVersion":"authorization.k8s.io/v1","kind":"SubjectAccessReview","spec":{"user":"system:serviceaccount:n%d:ci",' ..
      '"groups":["system:serviceaccounts","system:serviceaccounts:n%d","system:authenticated"],' ..
      '"resourceAttributes":{"verb":"get","group":"apps","resource":"deployments","namespace":"n%d","name":"web"}}}', n, n, n))
  end
end
function request() next = (next + 1) % 1000; return requests[next] end
function done(summary, latency)
  local errors = summary.errors
  print(string.format("\n%f %f %d", summary.requests / summary.duration * 1e6, latency:percentile(99) / 1e3,
    errors.connect + errors.read + errors.write + errors.status + errors.timeout))
end"#;

pub async fn reviews(synthetic: &Synthetic) {
    let script = synthetic.cluster.file(SCRIPT);
    let token = synthetic.cluster.token("inforce-system/inforce").await;
    let wrk = |url: &str, seconds: u32| {
        let output = run(
            command(
                "wrk",
                &format!("-t1 -c32 -d{seconds}s --timeout 10s -s {script} {url}"),
            )
            .env("TOKEN", &token),
            "",
        )
        .ok();
        let figures: Vec<f64> = output
            .lines()
            .last()
            .unwrap()
            .split(' ')
            .map(|figure| figure.parse().unwrap())
            .collect();
        assert_eq!(figures[2], 0.0, "requests failed: {output}");
        (figures[0], figures[1])
    };
    let urls = [
        format!("{}{REVIEWS}", synthetic.operator.api),
        format!("{}{REVIEWS}", synthetic.cluster.server),
        format!("{}/livez", synthetic.operator.api),
    ];
    // This only warms up.
    wrk(&urls[0], 3);
    let [ours, theirs, times, share, our_tail, their_tail] = Figure::of_runs(async || {
        let [(ours, our_tail), (theirs, their_tail), (constant, _)] = urls.each_ref().map(|url| {
            wrk(url, 2);
            wrk(url, 6)
        });
        [
            ours,
            theirs,
            ours / theirs,
            100.0 * ours / constant,
            our_tail,
            their_tail,
        ]
    })
    .await;
    row(
        "Warm reviews a second over HTTPS",
        format!("{ours}, {times:.1} times; {share} percent of our own constant reply"),
        format!("{theirs}, kube-apiserver"),
        "14 times, or 85 percent",
        times.median >= 14.0 || share.median >= 85.0,
    );
    row(
        "Their p99",
        format!("{our_tail:.1} ms"),
        format!("{their_tail:.1} ms"),
        "at most a tenth",
        our_tail.median <= their_tail.median / 10.0,
    );
}

pub async fn dump(synthetic: &Synthetic) {
    let kinds = "namespaces,roles,clusterroles,rolebindings,clusterrolebindings,peerauthentications,executors";
    let dump = synthetic.cluster.file(
        &synthetic
            .cluster
            .kubectl(&format!("get {kinds} -A -o yaml"), "")
            .ok(),
    );
    let change = synthetic.cluster.file(&list(&[
        peer("n1/new", "DISABLE"),
        binding("n1/ci", "deployer", &["User other"]),
    ]));
    let time = |program: &str, args: &str| {
        let started = Instant::now();
        let output = run(&mut command(program, args), "");
        assert!(output.code < 2, "{output:?}");
        started.elapsed().as_secs_f64()
    };
    let parser = std::env::current_exe().unwrap();
    let megabytes = std::fs::metadata(&dump).unwrap().len() as f64 / 1e6;
    for (name, args) in [
        ("who-can", "who-can get secrets -n n7".to_owned()),
        ("diff", format!("diff -f {change}")),
    ] {
        let [ours, parsing, ratio] = Figure::of_runs(async || {
            let ours = time(INFORCE, &format!("{args} --from {dump}"));
            let parsing = time(parser.to_str().unwrap(), &format!("parse {dump}"));
            [ours, parsing, ours / parsing]
        })
        .await;
        let measure = format!("`{name}` on a YAML dump of {megabytes:.1} MB");
        row(
            &measure,
            format!("{ours:.2} s, {ratio:.2} times"),
            format!("{parsing:.2} s, parsing alone"),
            "within 1.5 times",
            ratio.median <= 1.5,
        );
    }
}
