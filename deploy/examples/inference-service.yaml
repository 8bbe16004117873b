# KServe copies STORAGE_URI to /mnt/models. A model is named after its folder, so that address holds a folder, router,
# with the name of this service.
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: router
spec:
  predictor:
    enableServiceLinks: false
    containers:
      - name: kserve-container
        image: textcnn-serve:0.2.0
        args: [serve, /mnt/models/router]
        env:
          - name: STORAGE_URI
            value: s3://my-bucket/models
          - name: PROTOCOL
            value: v2
          - name: TEXTCNN_WORKERS
            value: "1"
        ports:
          - containerPort: 8000
            protocol: TCP
        readinessProbe:
          httpGet:
            path: /v2/health/ready
            port: 8000
        resources:
          requests:
            cpu: "1"
            memory: 640Mi
          limits:
            cpu: "2"
            memory: 640Mi
        securityContext:
          runAsNonRoot: true
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop: [ALL]
          seccompProfile:
            type: RuntimeDefault
