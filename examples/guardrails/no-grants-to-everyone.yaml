# A bare authorizer speaks for any authenticated user, so this catches grants to system:authenticated.
apiVersion: inforce.dev/v1alpha1
kind: Guardrail
metadata: {name: no-grants-to-everyone}
spec:
  action: Deny
  variables:
  - name: pods
    expression: authorizer.group('').resource('pods').namespace(namespaceObject.metadata.name)
  assertions:
  - name: no-pods
    expression: >-
      !variables.pods.check('create').allowed() && !variables.pods.subresource('exec').check('create').allowed()
    message: every authenticated user could run code here
  - name: no-secrets
    expression: "!authorizer.group('').resource('secrets').namespace(namespaceObject.metadata.name).check('get').allowed()"
    message: every authenticated user could read Secrets here
