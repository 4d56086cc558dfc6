# For a Grafana without the sidecar: put this in provisioning/dashboards, and mount dashboards/ at this path.
apiVersion: 1
providers:
  - name: afterclick
    folder: afterclick
    type: file
    options:
      path: /var/lib/grafana/dashboards/afterclick
