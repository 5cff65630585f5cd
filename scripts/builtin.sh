#!/usr/bin/env bash
# Regenerates the built-in kinds and the default RBAC, which commands use with no cluster, from a real API server.
set -euo pipefail
PATH=$("$(dirname "$0")/tools.sh" jq)
# shellcheck source=scripts/with-cluster.sh
source "$(dirname "$0")/with-cluster.sh"
kinds=$root/src/catalog/built_in.jsonl rbac=$root/src/rbac/defaults.jsonl

# Discovery lists groups, and the versions of each, in order of preference.
for path in /api/v1 $(kubectl get --raw /apis | jq -r '.groups[].versions[] | "/apis/" + .groupVersion'); do
  kubectl get --raw "$path"
done | jq --slurp --compact-output '
  [.[] | (.groupVersion | split("/")) as $parts | .resources as $all | .resources[] | select(.name | contains("/") | not)
    | .name as $plural | {
        group: (if $parts[1] then $parts[0] else "" end), versions: [$parts[-1]], kind, plural: $plural,
        singular: .singularName, shortNames: (.shortNames // []), namespaced,
        subresources: [$all[].name | select(startswith($plural + "/")) | ltrimstr($plural + "/")]
      }]
  | reduce .[] as $next ([];
      (map(.group == $next.group and .plural == $next.plural) | index(true)) as $known
      | if $known then .[$known].versions += $next.versions else . + [$next] end)
  | .[]' >"$kinds"

kubectl get clusterroles,clusterrolebindings,roles,rolebindings --all-namespaces --output json | jq --compact-output '
  .items[] | {kind, metadata: (.metadata | {name, namespace, labels}), aggregationRule, rules, roleRef, subjects}
  | del(.. | nulls)' >"$rbac"
wc -l "$kinds" "$rbac"
