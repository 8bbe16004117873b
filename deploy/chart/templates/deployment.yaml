{{- $model := include "textcnn.model" . }}
{{- $download := .Values.model.download }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "textcnn.metadata" . | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicaCount }}
  {{- end }}
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 25%
  selector:
    matchLabels:
      {{- include "textcnn.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "textcnn.labels" . | fromYaml | mergeOverwrite (deepCopy .Values.podLabels) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "textcnn.pod" . | nindent 6 }}
      terminationGracePeriodSeconds: {{ add .Values.drainSeconds .Values.timeoutSeconds 5 }}
      {{- with .Values.runtimeClassName }}
      runtimeClassName: {{ . | quote }}
      {{- end }}
      affinity:
        {{- if .Values.affinity }}
        {{- toYaml .Values.affinity | nindent 8 }}
        {{- else }}
        # A second constraint below would switch off the first, on nodes that have no zone.
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 50
              podAffinityTerm:
                topologyKey: topology.kubernetes.io/zone
                labelSelector:
                  matchLabels:
                    {{- include "textcnn.selector" . | nindent 20 }}
        {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "textcnn.selector" . | nindent 14 }}
      {{- if $download.url }}
      initContainers:
        - name: download
          {{- include "textcnn.container" . | nindent 10 }}
          command:
            - python
            - -c
            - |
              {{- .Files.Get "files/download.py" | nindent 14 }}
          args: {{ list ($download.url | replace "$" "$$") $download.sha256 $model | toJson }}
          resources:
            {{- include "textcnn.smallResources" . | nindent 12 }}
          volumeMounts:
            - name: models
              mountPath: /models
      {{- end }}
      containers:
        - name: server
          {{- include "textcnn.container" . | nindent 10 }}
          args: {{ list "serve" $model | compact | toJson }}
          env:
            - name: TEXTCNN_HOST
              value: "::" # IPv4 too.
            - name: TEXTCNN_PORT
              value: "8000"
            {{- if .Values.grpc.enabled }}
            - name: TEXTCNN_GRPC_PORT
              value: "8001"
            {{- end }}
            - name: TEXTCNN_WORKERS
              value: {{ .Values.workers | quote }}
            - name: TEXTCNN_DEVICE
              value: {{ .Values.device }}
            - name: TEXTCNN_DRAIN_SECONDS
              value: {{ .Values.drainSeconds | quote }}
            - name: TEXTCNN_TIMEOUT
              value: {{ .Values.timeoutSeconds | quote }}
            {{- include "textcnn.apiKeys" . | indent 12 }}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: http
              containerPort: 8000
            {{- if .Values.grpc.enabled }}
            - name: grpc
              containerPort: 8001
            {{- end }}
          # The port opens only once the model is loaded and warm.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: {{ div .Values.startupSeconds 2 }}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 2
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts:
            - name: tmp
              mountPath: /tmp
            {{- if or $download.url .Values.model.volume }}
            - name: models
              mountPath: /models
              readOnly: true
            {{- end }}
            {{- with .Values.volumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: tmp
          emptyDir: {}
        {{- if or $download.url .Values.model.volume }}
        - name: models
          {{- .Values.model.volume | default (dict "emptyDir" dict) | toYaml | nindent 10 }}
        {{- end }}
        {{- with .Values.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
