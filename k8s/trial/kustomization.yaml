# afterclick with its own PostgreSQL, Redis and S3: one pod each, with no backups.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: afterclick
resources:
  - ../base
  - postgres.yaml
  - redis.yaml
  - s3.yaml
  - network.yaml
images:
  - name: afterclick
    newName: registry.example.com/afterclick
