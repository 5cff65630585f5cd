# CI may deploy to production, but never read its Secrets. Listing and watching return their data too.
apiVersion: inforce.dev/v1alpha1
kind: Guardrail
metadata: {name: ci-cannot-read-secrets}
spec:
  namespaceSelector:
    matchLabels: {env: prod}
  action: Deny
  variables:
  - name: secrets
    expression: >-
      authorizer.serviceAccount('ci', 'deployer').group('').resource('secrets')
        .namespace(namespaceObject.metadata.name)
  assertions:
  - name: no-get
    expression: "!variables.secrets.check('get').allowed()"
    message: CI must not read Secrets in production
  - name: no-list
    expression: "!variables.secrets.check('list').allowed() && !variables.secrets.check('watch').allowed()"
    message: CI must not list Secrets in production
