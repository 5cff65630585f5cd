#!/usr/bin/env python3
"""Runs the conformance cases in DATA against the inforce binary: conformance.py INFORCE DATA.

scripts/conformance.sh starts the cluster that the live cases need. YAML is read through kubectl.
"""

import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

INFORCE: str = sys.argv[1]
DATA: Path = Path(sys.argv[2])
Case = tuple[str, Callable[[], None]]

# Once no bound policy has ConfigMaps for params, the server stops watching them, and never starts again.
PARAM_KEEPER: str = """
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: keeper, labels: {kept: "true"}}
spec:
  paramKind: {apiVersion: v1, kind: ConfigMap}
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [DELETE], resources: [nodes]}]}
  validations: [{expression: "true"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: keeper, labels: {kept: "true"}}
spec: {policyName: keeper, validationActions: [Audit]}
"""


def run(*command: str | Path, stdin: str = "") -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)


def kubectl(*args: str | Path, stdin: str = "") -> str:
    done = run("kubectl", *args, stdin=stdin)
    assert done.returncode == 0, done.stderr
    return done.stdout


def inforce(*args: str | Path, stdin: str = "") -> tuple[int, Any]:
    done = run(INFORCE, *args, "-o", "json", stdin=stdin)
    assert done.stdout, done.stderr
    return done.returncode, json.loads(done.stdout)


def load(path: Path) -> Any:
    wrapped = f"apiVersion: v1\nkind: Case\nmetadata: {{name: case}}\n{path.read_text()}"
    return json.loads(kubectl("label", "--local", "-f", "-", "case=1", "-o", "json", stdin=wrapped))


def expect(actual: object, expected: object) -> None:
    assert actual == expected, f"got {actual!r}, expected {expected!r}"


def eventually(check: Callable[[], None]) -> None:
    deadline = time.monotonic() + 30
    while True:
        try:
            return check()
        except AssertionError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)


def mesh(path: Path) -> None:
    case = load(path)
    world = json.dumps({"apiVersion": "v1", "kind": "List", "items": case.get("policies") or []})
    for query in case["queries"]:
        flags = ["-n", query["namespace"], "--root-namespace", case["rootNamespace"]]
        if query.get("labels"):
            flags += ["--labels", ",".join(f"{key}={value}" for key, value in query["labels"].items())]
        if "port" in query:
            flags += ["--port", str(query["port"])]
        code, status = inforce("explain", "--from", "-", *flags, stdin=world)
        expect((code, status["mtls"]["mode"], query), (0, query["mode"], query))


def errors(path: Path) -> list[dict[str, Any]]:
    code, report = inforce("lint", "-f", path)
    found = [finding for finding in report["findings"] if finding["severity"] == "error"]
    expect(code, 1 if found else 0)
    return found


MESH_RULES: dict[str, str] = {
    "match-expressions": "peer-match-expressions",
    "empty-port-map": "peer-ports-empty",
    "ports-with": "peer-ports-without-selector",
    "label": "peer-selector-invalid",
    "mode": "peer-mode-invalid",
    "port-": "peer-port-invalid",
}


def mesh_invalid(path: Path) -> None:
    rule = next(rule for word, rule in MESH_RULES.items() if word in path.stem)
    expect([finding["rule"] for finding in errors(path)], [rule])
    assert run("kubectl", "create", "--dry-run=server", "-f", path).returncode != 0, "the real CRD accepts it"


def sound(path: Path) -> None:
    expect([(it["rule"], it["path"], it["message"]) for it in errors(path)], [])


def invalid(row: dict[str, str]) -> None:
    found = [(it["rule"], it["path"]) for it in errors(DATA / "kyverno/invalid" / row["file"])]
    assert any(rule == row["rule"] and path.startswith(row["path"]) for rule, path in found), found


def admission(folder: Path, live: bool) -> None:
    case = load(folder / "case.yaml")
    who = ["--as", case["user"], *(f"--as-group={group}" for group in case["groups"])]
    world = [] if live else ["--from", folder / "cluster.yaml"]

    def check() -> None:
        _, report = inforce("preflight", "-f", folder / "object.yaml", "--method=replace", *who, *world)
        verdict = report["objects"][0]["admission"]
        expect((verdict["allowed"], len(verdict["warnings"])), (case["allowed"], case["warnings"]))
        expect((report["objects"][0]["operation"], report["allowed"]), (case["operation"], case["allowed"]))
        if case["message"] is not None:
            expect(verdict["messages"][0], case["message"])

    if not live:
        return check()
    kubectl("create", "-f", folder / "cluster.yaml")
    try:
        eventually(check)
    finally:
        kubectl("delete", "validatingadmissionpolicies,validatingadmissionpolicybindings", "-l", "!kept", "--wait=false")


def pod_security(case: dict[str, Any], live: bool) -> None:
    name = f"case-{case['line']}"
    namespace = json.dumps({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": case["labels"]}})
    with tempfile.NamedTemporaryFile("w") as world:
        print(namespace, file=world, flush=True)
        if live:
            kubectl("create", "-f", world.name)
        where = [] if live else ["--from", world.name, "--as=admin", "--as-group=system:masters"]
        _, report = inforce("preflight", "-n", name, "-f", "-", *where, stdin=json.dumps(case["object"]))
    outcome = report["objects"][0]
    failures = outcome.get("pods", outcome["admission"])["failures"]
    checks = [check for failure in failures for check in failure.get("checks", [])]
    expect((report["allowed"], checks), (case["allowed"], case["checks"]))


def reach(world: Path, query: dict[str, Any]) -> None:
    code, answer = inforce("can-reach", *query["args"], "--from", world)
    if answer["allowed"] is None and world.parent.name == "layers-ambient-waypoint":
        assert code == 2 and "waypoint" in answer["layers"]["authorization"]["reason"], answer
        return
    refusing = [name for name, layer in answer["layers"].items() if layer["allowed"] is False]
    expect((code, answer["allowed"]), (int(not query["allowed"]), query["allowed"]))
    if "layer" in query:
        expect(refusing[0], query["layer"])


def reach_cases() -> Iterator[Case]:
    paths = sorted(DATA.glob("reach/*/queries.json"))
    assert paths, f"{DATA} has no reach cases"
    for path in paths:
        for query in json.loads(path.read_text())["queries"]:
            yield f"reach/{path.parent.name} {' '.join(query['args'])}", partial(reach, path.with_name("world.yaml"), query)


def verdicts(executors: list[dict[str, Any]]) -> list[Any]:
    rights = ("verb", "group", "resource", "namespace")
    return sorted(
        (it["source"], it["namespace"], it["serviceAccountName"], it["authorized"], sorted({tuple(right.get(field, "") for field in rights) for right in it["denied"]}))
        for it in executors
    )


def published_executors() -> list[dict[str, Any]]:
    executors = []
    for it in json.loads(kubectl("get", "executors", "-A", "-l", "inforce.dev/derived-from", "-o", "json"))["items"]:
        status = it.get("status", {})
        expect(status.get("observedGeneration"), it["metadata"]["generation"])
        shown = next(condition["status"] for condition in status["conditions"] if condition["type"] == "Authorized")
        executors.append({
            "source": it["metadata"]["annotations"]["inforce.dev/source"],
            "namespace": it["metadata"]["namespace"],
            "serviceAccountName": it["spec"]["serviceAccountName"],
            "authorized": {"True": True, "False": False}.get(shown),
            "denied": status["denials"],
        })
    return executors


def gitops(expected_path: Path, live: bool) -> None:
    world = expected_path.with_name("world.yaml")
    expected = json.loads(expected_path.read_text())["executors"]
    answers = [it["authorized"] for it in expected]

    def check() -> None:
        code, report = inforce("executors", "-A", *([] if live else ["--from", world]))
        expect(verdicts(report["executors"]), verdicts(expected))
        expect(code, 1 if False in answers else 2 if None in answers else 0)
        if live:
            expect(verdicts(published_executors()), verdicts(expected))

    if not live:
        return check()
    stream = kubectl("label", "--local", "-f", world, "case=1", "-o", "jsonpath={@}{'\\n'}")
    objects = [json.loads(line) for line in stream.splitlines()]

    def listed(is_wanted: Callable[[Any], bool]) -> str:
        return json.dumps({"apiVersion": "v1", "kind": "List", "items": list(filter(is_wanted, objects))})

    kubectl("apply", "--server-side", "-f", world)
    try:
        if any("fluxcd" in it["apiVersion"] for it in objects):
            kubectl("apply", "--server-side", "--subresource=status", "-f", "-", stdin=listed(lambda it: "fluxcd" in it["apiVersion"]))
        eventually(check)
    finally:
        kubectl("delete", "--wait=false", "-f", "-", stdin=listed(lambda it: it["kind"] != "Namespace"))


def operator_reads_real_crds() -> None:
    """Every valid policy goes in through the real CRDs, and the operator can read them all."""
    folders = [f"--filename={DATA / 'kyverno' / name}" for name in ("valid", "validating")]
    kubectl("apply", "--server-side", "--force-conflicts", *folders)
    kubectl("apply", "--recursive", "-f", Path(__file__).parent.parent / "examples")

    def check() -> None:
        _, fresh = inforce("explain", "-n", "shop")
        published = json.loads(kubectl("get", "effectivepolicy/default", "-n", "shop", "-o", "json")).get("status", {})
        expect([it["status"] for it in published.get("conditions", [])], ["True"])
        expect((published["mtls"], published["admissionCount"]), (fresh["mtls"], fresh["admissionCount"]))
        assert published["mtls"]["mode"] == "STRICT" and published["admissionCount"] > 200, published["summary"]

    eventually(check)


def nine_routes() -> None:
    _, answer = inforce("who-can", "get", "secrets", "-n", "prod", "--indirect", "--from", DATA / "faults/verdicts/indirect-secrets")
    users = ("bind", "deploy", "exec", "impersonate", "list", "named", "nodeproxy", "token")
    expect(sorted(it["name"] for it in answer["subjects"] if not it["builtIn"]), ["app", *(f"u-{it}" for it in users)])


def dead_bindings() -> None:
    code, report = inforce("audit", "--from", DATA / "faults/verdicts/dead-bindings")
    rules = ["granted-to-everyone", "cluster-admin", "binding-without-role", "binding-without-namespace", *["rule-matches-nothing"] * 3]
    expect((code, [it["rule"] for it in report["findings"]]), (1, rules))


def each(pattern: str, check: Callable[[Path], None], label: str = "") -> Iterator[Case]:
    paths = sorted(DATA.glob(pattern))
    assert paths, f"{DATA} has no {pattern}"
    return ((f"{path.relative_to(DATA)}{label}", partial(check, path)) for path in paths)


def independent_cases() -> Iterator[Case]:
    yield from each("mesh/*.yaml", mesh)
    yield from each("mesh-invalid/*.yaml", mesh_invalid)
    yield from reach_cases()
    yield "faults/verdicts/indirect-secrets", nine_routes
    yield "faults/verdicts/dead-bindings", dead_bindings
    for folder in ("valid", "validating", "reports"):
        yield from each(f"kyverno/{folder}/*.yaml", sound)
    with (DATA / "kyverno/invalid/expected.tsv").open() as table:
        yield from ((f"kyverno/invalid/{row['file']}", partial(invalid, row)) for row in csv.DictReader(table, delimiter="\t"))
    for line, text in enumerate((DATA / "pod-security/cases.jsonl").read_text().splitlines(), 1):
        for live, label in ((False, "from files"), (True, "live")):
            yield f"pod-security:{line} {label}", partial(pod_security, {**json.loads(text), "line": line}, live)
    yield from each("admission/*", partial(admission, live=False), " from files")
    yield from each("gitops/*/expected.json", partial(gitops, live=False), " from files")


def cases_with_policies() -> Iterator[Case]:
    """Each changes the cluster for all, so they run one at a time, after the others."""
    yield from each("gitops/*/expected.json", partial(gitops, live=True), " live")
    kubectl("create", "-f", "-", stdin=PARAM_KEEPER)
    yield from each("admission/*", partial(admission, live=True), " live")
    yield "the operator on the real CRDs", operator_reads_real_crds


def passes(case: Case) -> bool:
    name, check = case
    try:
        check()
    except (AssertionError, KeyError, IndexError) as error:
        print(f"FAILED {name}: {error!r}", flush=True)
        return False
    return True


def main() -> int:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(passes, independent_cases()))
    results += map(passes, cases_with_policies())
    print(f"conformance: {results.count(True)} passed, {results.count(False)} failed")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
