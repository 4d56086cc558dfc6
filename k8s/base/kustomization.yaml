# The server, the training cluster and their policies. Apply an overlay: ../trial or ../managed.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: afterclick
resources:
  - namespace.yaml
  - accounts.yaml
  - serving.yaml
  - training.yaml
  - network.yaml
