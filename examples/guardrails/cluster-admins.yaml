# Nobody but these is cluster-admin, or can become it. `inforce who-can become cluster-admin` shows whom you have today.
apiVersion: inforce.dev/v1alpha1
kind: Guardrail
metadata: {name: cluster-admins}
spec:
  # The answer is the same in every namespace, so one will do.
  namespaceSelector:
    matchLabels: {kubernetes.io/metadata.name: kube-system}
  action: Deny
  assertions:
  - name: admins
    expression: clusterAdmins().all(s, s.id in ['Group sre', 'Group kubeadm:cluster-admins'])
    message: may not become cluster-admin
