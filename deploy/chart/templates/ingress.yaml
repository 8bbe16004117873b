{{- with .Values.ingress }}
{{- if .enabled }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "textcnn.metadata" $ | nindent 2 }}
  {{- with .annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- with .className }}
  ingressClassName: {{ . | quote }}
  {{- end }}
  {{- if .tlsSecretName }}
  tls:
    - hosts: [{{ required "ingress.tlsSecretName needs ingress.host" .host | quote }}]
      secretName: {{ .tlsSecretName | quote }}
  {{- end }}
  rules:
    - host: {{ .host | quote }}
      http:
        # Not /metrics, which needs no key and names the labels.
        paths:
          {{- range list "/" "/predict" "/models" "/v1" "/v2" "/ui" }}
          - path: {{ . }}
            pathType: {{ ternary "Exact" "Prefix" (eq . "/") }}
            backend:
              service:
                name: {{ include "textcnn.name" $ }}
                port:
                  name: http
          {{- end }}
{{- end }}
{{- end }}
