# For the Prometheus operator, and a Grafana whose sidecar loads ConfigMaps labelled grafana_dashboard.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: afterclick
labels:
  - pairs:
      app.kubernetes.io/part-of: afterclick
      # kube-prometheus-stack reads only what carries the name of its Helm release.
      release: kube-prometheus-stack
resources:
  - scrape.yaml
  - rules.yaml
configMapGenerator:
  - name: afterclick-dashboards
    files:
      - dashboards/experiments.json
      - dashboards/holdouts.json
      - dashboards/serving.json
    options:
      disableNameSuffixHash: true
      labels: {grafana_dashboard: "1"}
