apiVersion: 1
providers:
  - name: textcnn
    options:
      path: /dashboards
