{{- if .Values.prometheusRule.enabled }}
{{- $ours := printf "job=%q, namespace=%q" (include "textcnn.name" .) .Release.Namespace }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "textcnn.metadata" . | nindent 2 }}
    {{- with .Values.prometheusRule.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  {{- .Files.Get "files/alerts.yaml" | replace "job=\"textcnn\"" $ours | fromYaml | toYaml | nindent 2 }}
{{- end }}
