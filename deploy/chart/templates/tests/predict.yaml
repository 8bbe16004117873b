apiVersion: v1
kind: Pod
metadata:
  name: {{ include "textcnn.name" . }}-test
  namespace: {{ .Release.Namespace | quote }}
  labels: # Not the servers', or the Service would send requests here.
    app.kubernetes.io/name: {{ .Chart.Name }}-test
    app.kubernetes.io/instance: {{ .Release.Name | quote }}
    {{- with omit .Values.podLabels "app.kubernetes.io/name" "app.kubernetes.io/instance" }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  annotations:
    {{- with .Values.podAnnotations }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  {{- include "textcnn.pod" . | nindent 2 }}
  restartPolicy: Never
  containers:
    - name: predict
      {{- include "textcnn.container" . | nindent 6 }}
      command:
        - python
        - -c
        - |
          {{- .Files.Get "files/predict.py" | nindent 10 }}
      args: ["http://{{ include "textcnn.name" . }}:{{ .Values.service.port }}"]
      {{- with include "textcnn.apiKeys" . }}
      env:
        {{- . | indent 8 }}
      {{- end }}
      resources:
        {{- include "textcnn.smallResources" . | nindent 8 }}
