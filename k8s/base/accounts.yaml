# afterclick itself never calls the Kubernetes API, so nothing here grants a permission.
# KubeRay gives each head's account one Role, for the autoscaler beside it.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: afterclick-serving-head
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: afterclick-training-head
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: afterclick-worker
automountServiceAccountToken: false
