# A pod that names no service account runs as default, so that must lead nowhere.
apiVersion: inforce.dev/v1alpha1
kind: Guardrail
metadata: {name: default-account-is-powerless}
spec:
  action: Warn
  assertions:
  - name: secrets
    # A group is listed as the group, so those that have a default account in them are named too.
    expression: >-
      !whoCan('get', 'secrets').exists(s, (s.kind == 'ServiceAccount' && s.name == 'default')
        || s.id == 'Group system:authenticated' || s.id.startsWith('Group system:serviceaccounts'))
    message: a default account can read Secrets here
