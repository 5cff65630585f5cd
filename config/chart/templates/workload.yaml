{{- $api := include "inforce.servesApi" . -}}
apiVersion: apps/v1
kind: Deployment
{{ include "inforce.metadata" (list . "" true) }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{ include "inforce.selector" . }}
  template:
    metadata:
      labels: {{ include "inforce.selector" . }}
    spec:
      serviceAccountName: {{ .Release.Name | quote }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels: {{ include "inforce.selector" . }}
      {{- range $field, $value := dict "imagePullSecrets" .Values.image.pullSecrets "nodeSelector" .Values.nodeSelector "tolerations" .Values.tolerations "priorityClassName" .Values.priorityClassName }}
      {{- if $value }}
      {{ $field }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
      containers:
      - name: inforce
        image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
        imagePullPolicy: {{ .Values.image.pullPolicy }}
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
        {{- if not .Values.namespaceMetrics }}
        - --no-namespace-metrics
        {{- end }}
        {{- if $api }}
        - --api-addr=:8443
        - --tls-cert=/tls/tls.crt
        - --tls-key=/tls/tls.key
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
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        {{- $secrets := dict }}
        {{- if $api }}{{ $_ := set $secrets "tls" (include "inforce.tlsSecret" .) }}{{ end }}
        {{- with .Values.hub.kubeconfigSecret }}{{ $_ := set $secrets "hub" . }}{{ end }}
        {{- if $secrets }}
        volumeMounts:
        {{- range $name, $_ := $secrets }}
        - {name: {{ $name }}, mountPath: /{{ $name }}, readOnly: true}
        {{- end }}
      volumes:
      {{- range $name, $secret := $secrets }}
      - {name: {{ $name }}, secret: {secretName: {{ quote $secret }}}}
      {{- end }}
      {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "inforce.metadata" (list . "" true) }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{ include "inforce.selector" . }}
---
apiVersion: v1
kind: Service
{{ include "inforce.metadata" (list . "-metrics" true) }}
spec:
  # A replica that is not ready is the one whose metrics matter most.
  publishNotReadyAddresses: true
  selector: {{ include "inforce.selector" . }}
  ports:
  - {name: metrics, port: 8080, targetPort: metrics}
