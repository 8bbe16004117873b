{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "textcnn.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "textcnn.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from:
        # The pod of `helm test`. It also keeps this list from being empty, which would let everyone in.
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: {{ .Chart.Name }}-test
              app.kubernetes.io/instance: {{ .Release.Name | quote }}
        {{- with .Values.networkPolicy.from }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      ports:
        - port: http
        {{- if .Values.grpc.enabled }}
        - port: grpc
        {{- end }}
{{- end }}
