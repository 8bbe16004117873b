# Each case has a server in trouble, in namespace "bad", beside one that only looks it.
rule_files: [../../deploy/chart/files/alerts.yaml]
tests:
  - name: down
    interval: 1m
    input_series:
      - {series: 'up{job="textcnn", namespace="bad", pod="a"}', values: 0+0x20}
      - {series: 'up{job="textcnn", namespace="fine", pod="a"}', values: 0+0x20}
      - {series: 'up{job="textcnn", namespace="fine", pod="b"}', values: 1+0x20}
    promql_expr_test:
      - expr: &firing count by (alertname, namespace) (ALERTS{alertstate="firing", namespace!=""})
        eval_time: 5m
        exp_samples: [{labels: '{alertname="TextcnnDown", namespace="bad"}', value: 1}]
  - name: no pods at all
    interval: 1m
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples: [{labels: '{alertname="TextcnnDown"}', value: 1}]
  - name: errors, but not from probes or callers' mistakes
    interval: 1m
    input_series:
      - {series: 'textcnn_requests_total{job="textcnn", namespace="bad", route="/predict", status="200"}', values: 0+980x20}
      - {series: 'textcnn_requests_total{job="textcnn", namespace="bad", route="/inference.GRPCInferenceService/ModelInfer", status="500"}', values: 0+20x20}
      - {series: 'textcnn_requests_total{job="textcnn", namespace="fine", route="/predict", status="422"}', values: 0+995x20}
      - {series: 'textcnn_requests_total{job="textcnn", namespace="fine", route="/predict", status="500"}', values: 0+5x20}
      - {series: 'textcnn_requests_total{job="textcnn", namespace="fine", route="/readyz", status="503"}', values: 0+100x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples: [{labels: '{alertname="TextcnnErrors", namespace="bad"}', value: 1}]
  - name: latency
    interval: 1m
    input_series:
      - {series: 'textcnn_request_duration_seconds_bucket{job="textcnn", namespace="bad", route="/models/{name}", le="1.0"}', values: 0+980x20}
      - {series: 'textcnn_request_duration_seconds_bucket{job="textcnn", namespace="bad", route="/models/{name}", le="2.5"}', values: 0+1000x20}
      - {series: 'textcnn_request_duration_seconds_bucket{job="textcnn", namespace="bad", route="/models/{name}", le="+Inf"}', values: 0+1000x20}
      - {series: 'textcnn_request_duration_seconds_bucket{job="textcnn", namespace="fine", route="/predict", le="1.0"}', values: 0+995x20}
      - {series: 'textcnn_request_duration_seconds_bucket{job="textcnn", namespace="fine", route="/predict", le="2.5"}', values: 0+1000x20}
      - {series: 'textcnn_request_duration_seconds_bucket{job="textcnn", namespace="fine", route="/predict", le="+Inf"}', values: 0+1000x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - expr: *firing
        eval_time: 15m
        exp_samples: [{labels: '{alertname="TextcnnSlow", namespace="bad"}', value: 1}]
  - name: refusals for being full, but not for a wrong key
    interval: 1m
    input_series:
      - {series: 'textcnn_requests_total{job="textcnn", namespace="bad", route="/predict", status="200"}', values: 0+1000x20}
      - {series: 'textcnn_refusals_total{job="textcnn", namespace="bad", reason="queue_full"}', values: 0+20x20}
      - {series: 'textcnn_requests_total{job="textcnn", namespace="fine", route="/predict", status="200"}', values: 0+1000x20}
      - {series: 'textcnn_refusals_total{job="textcnn", namespace="fine", reason="deadline"}', values: 0+5x20}
      - {series: 'textcnn_refusals_total{job="textcnn", namespace="fine", reason="unauthorized"}', values: 0+500x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples: [{labels: '{alertname="TextcnnRefusing", namespace="bad"}', value: 1}]
  - name: a failed reload, but not a copy in progress
    interval: 1m
    input_series:
      - {series: 'textcnn_reload_failing{job="textcnn", namespace="bad", model="router"}', values: 0 1+0x10}
      - {series: 'textcnn_reload_failing{job="textcnn", namespace="fine", model="router"}', values: 0+0x7 1 1 1}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples: [{labels: '{alertname="TextcnnReloadFailing", namespace="bad"}', value: 1}]
  - name: drift that lasts
    interval: 1m
    input_series:
      - {series: 'textcnn_drift_score{job="textcnn", namespace="bad", model="router"}', values: 0.12+0x70}
      - {series: 'textcnn_drift_score{job="textcnn", namespace="fine", model="router"}', values: 0.08+0x40 0.5+0x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 65m
        exp_samples: [{labels: '{alertname="TextcnnDrift", namespace="bad"}', value: 1}]
