.PHONY: demo test faults pods mutants conformance bench soak check package generate builtin image dist test-dist

# Runs a command with the programs that the tests need on its PATH, installing any that are missing.
WITH_TOOLS = tools=$$(scripts/tools.sh etcd kube-apiserver kube-controller-manager kubectl helm prometheus promtool) && PATH="$$tools"

# Each test starts an API server, which would spend a fifth of its start on collecting garbage.
test faults conformance: export GOGC = 400

demo: ## Run the operator on a throwaway control plane
	cargo build --locked $(CARGO_FLAGS)
	scripts/demo.sh

test: ## The unit tests, and the e2e tests against real control planes
	$(WITH_TOOLS) cargo test --locked -- --skip faults:: --skip pods::

faults: ## The slow e2e tests, which break things on purpose
	$(WITH_TOOLS) cargo test --locked --test e2e faults::

pods: ## The tests of real pods, which wreck their cluster: make pods CLUSTER=kubeconfig LOAD=command [ENTER=command]
	scripts/pods.sh

mutants: ## Remove each mechanism behind docs/cache.md, and expect a test to fail; ONLY=regex picks some
	scripts/mutants.sh '$(ONLY)'

conformance: ## Recorded cases and the real foreign CRDs: make conformance DATA=folder
	cargo build --locked $(CARGO_FLAGS)
	scripts/conformance.sh "$(DATA)"

bench: ## The table in docs/performance.md; ROWS=name,name picks some
	tools=$$(scripts/tools.sh etcd kube-apiserver kubectl wrk nca) && PATH="$$tools" cargo bench --locked --bench bench --features internals -- $(ROWS)

soak: ## Ten minutes of churn, with the operator's memory over time
	$(MAKE) bench ROWS=soak

check: ## Formatting and lints, and the library on its own
	cargo fmt --check
	cargo clippy --locked --all-targets --all-features -- -D warnings
	cargo check --locked
	scripts/library.sh
	tools=$$(scripts/tools.sh shellcheck actionlint) && PATH="$$tools" && shellcheck -x .ci/run scripts/*.sh e2e/*.sh && actionlint

package: ## Install from the packaged crate and from git, and run each outside the checkout
	scripts/package.sh

generate: ## crds/, config/ and docs/rules.md, from the Rust types and the chart
	scripts/generate.sh

builtin: ## The built-in kinds and default RBAC, from a real API server
	scripts/builtin.sh

image: ## make image IMAGE=registry.example.com/inforce:0.2.0
	docker build --tag "$(or $(IMAGE),inforce:0.2.0)" .

dist: ## The files of a release, in dist/: make dist [ARCHES="amd64 arm64"] [REPOSITORY=registry.example.com/inforce]
	scripts/dist.sh dist

test-dist: ## Give each of those files, from a debug build, to the program that will read it
	e2e/dist.sh
