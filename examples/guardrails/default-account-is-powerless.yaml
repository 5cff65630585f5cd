# Pods that name no service account run as default, so it should hold no rights that matter.
apiVersion: inforce.dev/v1alpha1
kind: Guardrail
metadata: {name: default-account-is-powerless}
spec:
  action: Warn
  variables:
  - name: account
    expression: authorizer.serviceAccount(namespaceObject.metadata.name, 'default')
  assertions:
  - name: no-secrets
    expression: "!variables.account.group('').resource('secrets').namespace(namespaceObject.metadata.name).check('get').allowed()"
    message: the default service account can read Secrets
  - name: no-bindings
    expression: >-
      !variables.account.group('rbac.authorization.k8s.io').resource('rolebindings')
        .namespace(namespaceObject.metadata.name).check('create').allowed()
    message: the default service account can hand out rights
