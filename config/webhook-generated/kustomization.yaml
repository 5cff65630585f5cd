# The review Service and the webhook, with a certificate that inforce issues and renews itself.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [webhook.yaml]
components: [../serving]
