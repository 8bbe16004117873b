# For a scrape job named textcnn. The chart puts its own release's job and namespace in that place.
# The route pattern takes in every request to classify, and leaves out probes, which fail on purpose during a drain.
groups:
  - name: textcnn
    rules:
      - alert: TextcnnDown
        expr: |
          (sum by (job, namespace) (up{job="textcnn"}) or absent(up{job="textcnn"}) - 1) < 1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: No server of {{ $labels.job }} answers Prometheus.
          description: >-
            Read the pods' events and logs. A server that cannot load its model says why and exits. If pods are ready,
            check that a NetworkPolicy lets Prometheus in.

      - alert: TextcnnErrors
        expr: |
          sum by (job, namespace) (rate(textcnn_requests_total{job="textcnn", route=~".*(predict|explain|[iI]nfer)|/models/.name.", status=~"5.."}[5m]))
            / sum by (job, namespace) (rate(textcnn_requests_total{job="textcnn", route=~".*(predict|explain|[iI]nfer)|/models/.name."}[5m])) > 0.01
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests to {{ $labels.job }} fail."
          description: >-
            Each failure is in the log with its request id and cause. If they began with a new model or image, go back
            to the last one.

      - alert: TextcnnSlow
        expr: |
          histogram_quantile(0.99, sum by (job, namespace, le) (rate(textcnn_request_duration_seconds_bucket{job="textcnn", route=~".*(predict|explain|[iI]nfer)|/models/.name."}[5m]))) > 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The slowest hundredth of requests to {{ $labels.job }} take over a second.
          description: >-
            See where the time goes on the dashboard. If it is the queue, add replicas, and check that the autoscaler
            is not at its maximum. If not, callers are sending very large requests, which `textcnn score` would suit better.

      - alert: TextcnnRefusing
        expr: |
          sum by (job, namespace) (rate(textcnn_refusals_total{job="textcnn", reason=~"queue_full|deadline"}[5m]))
            / sum by (job, namespace) (rate(textcnn_requests_total{job="textcnn", route=~".*(predict|explain|[iI]nfer)|/models/.name."}[5m])) > 0.01
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.job }} turns away {{ $value | humanizePercentage }} of requests for being full."
          description: >-
            Add replicas, or raise the autoscaler's maximum. Look for a caller that retries at once, without heeding
            Retry-After.

      - alert: TextcnnReloadFailing
        expr: |
          max by (job, namespace, model) (textcnn_reload_failing{job="textcnn"}) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: The files of {{ $labels.model }} cannot be loaded.
          description: >-
            The old version is still serving, but no new pod or server can start. The log names the damaged file. Copy
            the model again, or point its link back at the last good one.

      - alert: TextcnnDrift
        expr: |
          avg by (job, namespace, model) (textcnn_drift_score{job="textcnn"}) > 0.1
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: Traffic to {{ $labels.model }} no longer looks like what it was validated on.
          description: >-
            textcnn_drift says whether labels, confidence or length moved. Label a sample of recent texts and run
            `textcnn evaluate` on it. If accuracy has fallen, retrain with them.
