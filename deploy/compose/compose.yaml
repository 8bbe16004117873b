# The demo on port 8000, Prometheus on 9090 and Grafana on 3000, for this machine only.
# For your own model: MODELS=/folder/of/models MODEL=my-model docker compose -f deploy/compose/compose.yaml up
name: textcnn
services:
  textcnn:
    build:
      context: ../..
      dockerfile: deploy/Dockerfile
    environment:
      TEXTCNN_MODELS: ${MODEL:+/models/${MODEL}}
    volumes:
      - ${MODELS:-.}:/models:ro
    ports: ["127.0.0.1:8000:8000"]
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    stop_grace_period: 40s
  prometheus:
    image: prom/prometheus:v3.5.0
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../chart/files/alerts.yaml:/etc/prometheus/alerts.yaml:ro
    ports: ["127.0.0.1:9090:9090"]
  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /dashboards/textcnn.json
    volumes:
      - ./grafana-datasource.yaml:/etc/grafana/provisioning/datasources/prometheus.yaml:ro
      - ./grafana-dashboards.yaml:/etc/grafana/provisioning/dashboards/textcnn.yaml:ro
      - ../chart/files/dashboard.json:/dashboards/textcnn.json:ro
    ports: ["127.0.0.1:3000:3000"]
