# afterclick on a managed PostgreSQL, Redis and object store, which the Secret afterclick-stores names.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: afterclick
resources:
  - ../base
  - ../monitoring
images:
  - name: afterclick
    newName: registry.example.com/afterclick
