# Stands in for the webhooks that Kyverno registers, without which none of its policies is in force. It has no rule, so
# it is never called.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: kyverno-resource-validating-webhook-cfg}
webhooks:
- name: validate.kyverno.svc-fail
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {service: {name: kyverno-svc, namespace: kyverno}}
