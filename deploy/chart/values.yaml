image:
  repository: textcnn-serve
  tag: "" # The chart's appVersion, if empty.
  pullPolicy: IfNotPresent
imagePullSecrets: []
fullnameOverride: ""

# With none of these, the demo is served.
model:
  # A folder in the image or, with `volume`, within that volume. The model takes the folder's name.
  # Or an s3://, gs:// or hf:// address, with its credentials in `env` or from `serviceAccountName`.
  path: ""
  # Any volume source, such as {persistentVolumeClaim: {claimName: models}}. A model that changes there is reloaded.
  volume: {}
  # Or a .tar or .tar.gz of a model's folder, which each pod fetches and checks before it starts.
  download:
    url: ""
    sha256: ""
    name: model

# A Secret whose `key` holds API keys, separated by commas or line breaks. Pods read it as they start.
apiKeys:
  secretName: ""
  key: keys

workers: 1 # Each takes a core, and its own copy of the model.
device: cpu
# After SIGTERM a pod serves for drainSeconds, while proxies forget it, and gives requests in flight timeoutSeconds.
# The grace period follows from the two.
drainSeconds: 10
timeoutSeconds: 30
startupSeconds: 120
env: [] # Any other variables, such as TEXTCNN_*, OTEL_* or a store's credentials.
volumes: []
volumeMounts: []

# For one worker to reload a model of the default size, with the old one still serving. `textcnn inspect` gives a
# model's two figures: allow their sum, and 200 MB for requests, for each worker. With several workers, add twice the
# size of the model's folder.
resources:
  requests:
    cpu: "1"
    memory: 640Mi
  limits:
    memory: 640Mi

replicaCount: 2 # Without autoscaling.
autoscaling:
  enabled: true
  minReplicas: 2
  maxReplicas: 10
  targetCPUUtilizationPercentage: 70
# It needs two pods or more. A single pod is evicted when its node is drained, and nothing serves until it is back.
podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

service:
  type: ClusterIP
  port: 80
  annotations: {}
grpc:
  enabled: false
  port: 8001

ingress:
  enabled: false
  className: ""
  host: ""
  tlsSecretName: ""
  annotations: {}

networkPolicy:
  enabled: false
  # Who may connect. Add the namespaces of your ingress controller and your Prometheus.
  from:
    - podSelector: {}

# These two need the Prometheus Operator, and the labels that it selects by.
serviceMonitor:
  enabled: false
  interval: 15s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
# A ConfigMap for Grafana's dashboard sidecar.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"

podAnnotations: {}
podLabels: {}
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
serviceAccountName: ""
runtimeClassName: ""
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {} # In place of a preference for different zones.
