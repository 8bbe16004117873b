{{- define "textcnn.name" -}}
{{- $name := ternary .Release.Name (printf "%s-textcnn" .Release.Name) (contains "textcnn" .Release.Name) -}}
{{- .Values.fullnameOverride | default $name | trunc 53 | trimSuffix "-" -}}
{{- end }}

{{- define "textcnn.tag" -}}
{{ if kindIs "string" .Values.image.tag }}{{ .Values.image.tag | default .Chart.AppVersion }}{{ else }}{{ int64 .Values.image.tag }}{{ end }}
{{- end }}

{{- define "textcnn.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "textcnn.labels" -}}
{{ include "textcnn.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end }}

{{- define "textcnn.metadata" -}}
name: {{ include "textcnn.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "textcnn.labels" . | nindent 2 }}
{{- end }}

{{/* What the server's pod and the test's have in common. */}}
{{- define "textcnn.pod" -}}
# A Service named textcnn would otherwise set TEXTCNN_PORT.
enableServiceLinks: false
automountServiceAccountToken: false
securityContext:
  {{- toYaml .Values.podSecurityContext | nindent 2 }}
{{- range $key := list "imagePullSecrets" "serviceAccountName" "priorityClassName" "nodeSelector" "tolerations" }}
{{- with get $.Values $key }}
{{ $key }}:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}

{{- define "textcnn.container" -}}
image: {{ printf "%s:%s" .Values.image.repository (include "textcnn.tag" .) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- end }}

{{- define "textcnn.smallResources" -}}
requests:
  cpu: 100m
  memory: 256Mi
limits:
  memory: 256Mi
{{- end }}

{{- define "textcnn.apiKeys" -}}
{{- with .Values.apiKeys.secretName }}
- name: TEXTCNN_API_KEYS
  valueFrom:
    secretKeyRef:
      name: {{ . | quote }}
      key: {{ $.Values.apiKeys.key | quote }}
{{- end }}
{{- end }}

{{/* The model's folder, as the server sees it. Empty for the demo. */}}
{{- define "textcnn.model" -}}
{{- with .Values.model }}
{{- if and .download.url (or .path .volume) }}
{{- fail "give model.download, or model.path and model.volume, but not both" }}
{{- else if and .volume (contains "://" .path) }}
{{- fail "model.path is an address, so leave out model.volume" }}
{{- else if or .download.url .download.sha256 }}
{{- $_ := required "model.download.sha256 needs model.download.url" .download.url }}
{{- $_ := required "model.download.url needs model.download.sha256" .download.sha256 -}}
/models/{{ .download.name }}
{{- else if .volume -}}
{{ printf "/models/%s" (required "model.volume needs model.path: the model's folder within it" .path) | clean }}
{{- else -}}
{{ .path }}
{{- end }}
{{- end }}
{{- end }}
