# The review Service and the webhook, with a certificate from cert-manager, which must be installed.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [webhook.yaml]
components: [../serving]
