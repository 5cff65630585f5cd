//! Reviews over HTTPS, and commands on a dump.

use std::time::Instant;

use crate::{
    percentile, row,
    scale::Synthetic,
    support::{cluster::REVIEWS, *},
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
    let [(ours, our_tail), (theirs, their_tail), (constant, _)] = urls.map(|url| {
        // The first run only warms up.
        wrk(&url, 3);
        wrk(&url, 8)
    });
    let shown = format!(
        "{ours:.0}, {:.1} times; {:.0}% of our own constant reply",
        ours / theirs,
        100.0 * ours / constant
    );
    row(
        "Warm reviews a second over HTTPS",
        shown,
        format!("{theirs:.0}, kube-apiserver"),
        "at least 12 times",
        ours >= 12.0 * theirs,
    );
    row(
        "Their p99",
        format!("{our_tail:.1} ms"),
        format!("{their_tail:.1} ms"),
        "at most a tenth",
        our_tail <= their_tail / 10.0,
    );
}

pub fn dump(synthetic: &Synthetic) {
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
        let once = |_| {
            let started = Instant::now();
            let output = run(&mut command(program, args), "");
            assert!(output.code < 2, "{output:?}");
            started.elapsed().as_secs_f64()
        };
        percentile(&mut (0..7).map(once).collect::<Vec<_>>(), 50)
    };
    let parsing = time(
        std::env::current_exe().unwrap().to_str().unwrap(),
        &format!("parse {dump}"),
    );
    let megabytes = std::fs::metadata(&dump).unwrap().len() as f64 / 1e6;
    for (name, args) in [
        ("who-can", "who-can get secrets -n n7".to_owned()),
        ("diff", format!("diff -f {change}")),
    ] {
        let ours = time(INFORCE, &format!("{args} --from {dump}"));
        let measure = format!("`{name}` on a YAML dump of {megabytes:.1} MB");
        row(
            &measure,
            format!("{ours:.2} s, {:.2} times", ours / parsing),
            format!("{parsing:.2} s, parsing alone"),
            "within 1.5 times",
            ours <= 1.5 * parsing,
        );
    }
}
