# Nothing that matters is granted to everybody, to every user, or to every service account.
apiVersion: inforce.dev/v1alpha1
kind: Guardrail
metadata: {name: no-grants-to-everyone}
spec:
  action: Deny
  variables:
  - name: everyone
    expression: "['system:anonymous', 'system:unauthenticated', 'system:authenticated', 'system:serviceaccounts']"
  assertions:
  # Whoever can run code in a namespace can read its Secrets, so this covers that too.
  - name: secrets
    expression: "!whoCan('get', 'secrets').exists(s, s.name in variables.everyone)"
    message: could read Secrets here
  - name: configuration
    expression: "!whoCan(['create', 'update', 'patch', 'delete'], 'configmaps').exists(s, s.name in variables.everyone)"
    message: could change ConfigMaps here
