# With an image built with --target cuda. A rolling update needs a spare GPU, for the new pod that starts first.
device: cuda
startupSeconds: 300
resources:
  requests:
    cpu: "1" # Reading and tokenizing fill a core long before the model fills a GPU, so pods still scale on CPU.
    memory: 4Gi
  limits:
    memory: 4Gi
    nvidia.com/gpu: 1
autoscaling:
  minReplicas: 2 # One goes on serving while the other's node is drained.
  maxReplicas: 4
tolerations:
  - key: nvidia.com/gpu
    operator: Exists
    effect: NoSchedule
