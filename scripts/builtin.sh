#!/usr/bin/env bash
# Regenerates what commands use with no cluster, from a real API server: the built-in kinds, their fields, and the
# default RBAC.
set -euo pipefail
PATH=$("$(dirname "$0")/tools.sh" jq)
# shellcheck source=scripts/with-cluster.sh
source "$(dirname "$0")/with-cluster.sh"
kinds=$root/src/catalog/built_in.jsonl fields=$root/src/schema/built_in.txt rbac=$root/src/rbac/defaults.jsonl

# Discovery lists groups, and the versions of each, in order of preference.
get_each() {
  local path
  for path in /api/v1 $(kubectl get --raw /apis | jq -r '.groups[].versions[] | "/apis/" + .groupVersion'); do
    kubectl get --raw "$1$path"
  done
}

get_each "" | jq --slurp --compact-output '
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

# In the form that src/schema/table.rs reads. What OpenAPI calls required, the server often does not demand.
get_each /openapi/v3 | jq --slurp --raw-output '
  def short: split(".")[-3:] | join(".") | sub("^apis?\\."; "");
  (map(.components.schemas) | add) as $all
  | def written:
      (."$ref" // .allOf[0]."$ref" // "" | ltrimstr("#/components/schemas/")) as $name
      | if $name | endswith(".Quantity") then "quantity"
        elif $name != "" then (if $all[$name].properties then $name | short else $all[$name] | written end)
        elif .enum then .enum | join("|") + (if length == 1 then "|" else "" end)
        elif .type == "array" then "[\(.items | written)]"
        elif .additionalProperties then "{\(.additionalProperties | written)}"
        elif .format == "byte" then "bytes"
        else {string: "text", boolean: "bool", integer: "int", number: "number"}[.type // ""] // "any" end;
    def merged_by:
      if ."x-kubernetes-patch-strategy" // "" | contains("merge") then "@" + (."x-kubernetes-patch-merge-key" // "") else "" end;
    def field: .key + ":" + (.value | written + merged_by + (if has("default") then "=\(.default | tojson)" else "" end))
      | sub(":text$"; "");
  $all | to_entries | sort_by(.key | short)[] | select(.value.properties)
  | select(.key | test("meta\\.v1\\.(API|Status|Watch|ListMeta|DeleteOptions|Preconditions)") | not)
  | select(.value.properties.metadata.allOf[0]."$ref" // "" | endswith("ListMeta") | not)
  | "\(.key | short) = \(.value.properties | to_entries | map(field) | join(" "))"' >"$fields"

kubectl get clusterroles,clusterrolebindings,roles,rolebindings --all-namespaces --output json | jq --compact-output '
  .items[] | {kind, metadata: (.metadata | {name, namespace, labels}), aggregationRule, rules, roleRef, subjects}
  | del(.. | nulls)' >"$rbac"
wc -l "$kinds" "$fields" "$rbac"
