#!/usr/bin/env bash
# Regenerates the committed files that are derived from others. A test fails when one of them drifts.
set -euo pipefail
cd "$(dirname "$0")/.."
PATH=$(scripts/tools.sh helm)

cargo build --locked
for plural in effectivepolicies executors guardrails; do
  target/debug/inforce crds "$plural" >"crds/$plural.yaml"
done
target/debug/inforce lint --list-rules >docs/rules.md

render() {
  echo "# Generated from config/chart by make generate."
  helm template inforce config/chart --namespace inforce-system "$@" 2>/dev/null | grep -v '^# Source' | cat -s
}
render --show-only templates/rbac.yaml >config/default/rbac.yaml
render --show-only templates/workload.yaml >config/default/workload.yaml
for value in serviceMonitor networkPolicy prometheusRule dashboard; do
  part=${value,,}
  render --show-only "templates/$part.yaml" --set "$value.enabled=true" >"config/$part/$part.yaml"
done
render --show-only templates/api.yaml --show-only templates/webhook.yaml --show-only templates/certificate.yaml \
  --set webhook.enabled=true >config/webhook-generated/webhook.yaml
render --show-only templates/api.yaml --show-only templates/webhook.yaml \
  --set webhook.enabled=true,tls.source=certManager >config/webhook/webhook.yaml
