# Nothing may connect to a pod in this namespace, except as the policies after the first allow.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: deny-by-default
spec:
  podSelector: {}
  policyTypes: [Ingress]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: serving
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/component: serving}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/component: serving}
    - from:
        - namespaceSelector:
            matchLabels: {afterclick/client: "true"}
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
      ports:
        - port: 8000
    # KubeRay deploys the application through the dashboard, and checks the head's proxy.
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: ray-system}
      ports:
        - port: 8265
        - port: 8000
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: training
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/component: training}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/component: training}
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: kubeflow}
          podSelector:
            matchLabels: {app.kubernetes.io/component: pipeline, app.kubernetes.io/part-of: afterclick}
      ports:
        - port: 8265
