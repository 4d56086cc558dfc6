apiVersion: v1
kind: Namespace
metadata:
  name: afterclick
  labels:
    pod-security.kubernetes.io/enforce: restricted
