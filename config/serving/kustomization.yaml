# What the operator needs to serve reviews and the webhook. Use it through config/webhook or config/webhook-generated.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
- target: {kind: Deployment, name: inforce}
  patch: |-
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: "--api-addr=:8443"}
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: --tls-cert=/tls/tls.crt}
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: --tls-key=/tls/tls.key}
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: --shutdown-delay=10s}
    - {op: add, path: /spec/template/spec/containers/0/ports/-, value: {name: api, containerPort: 8443}}
    - {op: add, path: /spec/template/spec/containers/0/volumeMounts, value: [{name: tls, mountPath: /tls, readOnly: true}]}
    - {op: add, path: /spec/template/spec/volumes, value: [{name: tls, secret: {secretName: inforce-tls}}]}
