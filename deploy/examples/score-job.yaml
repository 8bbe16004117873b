# Scores a file on a volume. A pod that is evicted resumes where the last one stopped, as its work is kept beside --out.
apiVersion: batch/v1
kind: Job
metadata:
  name: textcnn-score
spec:
  backoffLimit: 3
  podReplacementPolicy: Failed # Two pods must not write at once.
  template:
    spec:
      restartPolicy: Never
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: score
          image: textcnn-serve:0.2.0
          args: [score, /data/tickets.csv, --model, /data/models/router, --out, /data/routed.parquet, --overwrite]
          resources:
            limits: # It uses as many cores as this allows.
              cpu: "2"
              memory: 1536Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: data
              mountPath: /data
      volumes:
        - name: data
          persistentVolumeClaim:
            claimName: tickets
