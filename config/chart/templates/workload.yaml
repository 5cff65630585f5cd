{{- $api := include "inforce.servesApi" . }}
{{- $selector := include "inforce.selector" . }}
{{- $delay := hasKey .Values "shutdownDelaySeconds" | ternary .Values.shutdownDelaySeconds 10 | int }}
{{- $secrets := dict "tls" (and $api (include "inforce.tlsSecret" .)) "hub" .Values.hub.kubeconfigSecret }}
{{- $volumes := .Values.extraVolumes | default list }}
{{- $mounts := .Values.extraVolumeMounts | default list }}
{{- range $name, $secret := $secrets }}{{ if $secret }}
{{- $volumes = append $volumes (dict "name" $name "secret" (dict "secretName" $secret)) }}
{{- $mounts = append $mounts (dict "name" $name "mountPath" (print "/" $name) "readOnly" true) }}
{{- end }}{{ end -}}
apiVersion: apps/v1
kind: Deployment
{{ include "inforce.metadata" (list . "" true) }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{ $selector }}
  template:
    metadata:
      {{- include "inforce.podMetadata" (list . $selector) | nindent 6 }}
    spec:
      serviceAccountName: {{ .Release.Name | quote }}
      terminationGracePeriodSeconds: {{ add $delay 20 }}
      {{- include "inforce.pod" . | nindent 6 }}
      {{- with include "inforce.unlessEmpty" (dict "affinity" .Values.affinity "volumes" $volumes) }}
      {{- nindent 6 . }}
      {{- end }}
      topologySpreadConstraints:
      {{- $overNodes := dict "maxSkew" 1 "topologyKey" "kubernetes.io/hostname" "whenUnsatisfiable" "ScheduleAnyway" }}
      {{- range .Values.topologySpreadConstraints | default (list $overNodes) }}
      - {{ include "inforce.overlay" (list (dict "labelSelector" (dict "matchLabels" (fromYaml $selector))) .) | indent 8 | trim }}
      {{- end }}
      containers:
      - name: inforce
        {{- include "inforce.container" . | nindent 8 }}
        args:
        - run
        - --metrics-addr=:8080
        - --log-format={{ .Values.logFormat }}
        - --leader-elect
        - --lease-namespace={{ .Release.Namespace }}
        - --lease-name={{ .Release.Name }}
        - --istio-namespace={{ .Values.istio.namespace }}
        - --revision={{ .Values.istio.revision }}
        - --kyverno-namespace={{ .Values.kyverno.namespace }}
        {{- if ne (default "kyverno" .Values.kyverno.configMap) "kyverno" }}
        - --kyverno-config-map={{ .Values.kyverno.configMap }}
        {{- end }}
        {{- if not .Values.namespaceMetrics }}
        - --no-namespace-metrics
        {{- end }}
        {{- if $api }}
        - --api-addr=:8443
        - --tls-cert=/tls/tls.crt
        - --tls-key=/tls/tls.key
        - --shutdown-delay={{ $delay }}s
        {{- end }}
        {{- if not (include "inforce.derives" .) }}
        - --no-gitops-executors
        {{- end }}
        {{- with .Values.hub.clusterName }}
        - --cluster-name={{ . }}
        {{- end }}
        {{- if .Values.hub.kubeconfigSecret }}
        - --hub-kubeconfig=/hub/kubeconfig
        {{- end }}
        {{- range .Values.extraArgs }}
        - {{ quote . }}
        {{- end }}
        ports:
        - {name: metrics, containerPort: 8080}
        {{- if $api }}
        - {name: api, containerPort: 8443}
        {{- end }}
        livenessProbe:
          httpGet: {path: /healthz, port: metrics}
          timeoutSeconds: 5
        readinessProbe:
          httpGet: {path: /readyz, port: metrics}
          periodSeconds: 5
          failureThreshold: 2
        resources:
          {{- toYaml .Values.resources | nindent 10 }}
        {{- with $mounts }}
        volumeMounts:
          {{- toYaml . | nindent 8 }}
        {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "inforce.metadata" (list . "" true) }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{ $selector }}
---
apiVersion: v1
kind: Service
{{ include "inforce.metadata" (list . "-metrics" true) }}
spec:
  # A replica that is not ready is the one whose metrics matter most.
  publishNotReadyAddresses: true
  selector: {{ $selector }}
  ports:
  - {name: metrics, port: 8080, targetPort: metrics}
