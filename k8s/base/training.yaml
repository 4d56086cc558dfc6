# Pipeline steps send their work here as Ray jobs. Between runs only the head is left.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: afterclick-training
spec:
  rayVersion: 2.61.0
  authOptions:
    mode: token
    secretName: afterclick-ray
  enableInTreeAutoscaling: true
  autoscalerOptions:
    version: v2
    idleTimeoutSeconds: 300
    securityContext: &unprivileged
      allowPrivilegeEscalation: false
      capabilities: {drop: [ALL]}
  headGroupSpec:
    rayStartParams:
      num-cpus: "0"  # the head runs each job's driver, and no task
    template:
      metadata:
        labels: &labels
          app.kubernetes.io/part-of: afterclick
          app.kubernetes.io/component: training
      spec:
        serviceAccountName: afterclick-training-head
        securityContext: &non-root
          runAsNonRoot: true
          runAsUser: 1000
          runAsGroup: 1000
          seccompProfile: {type: RuntimeDefault}
        containers:
          - name: ray-head
            image: afterclick:cpu
            securityContext: *unprivileged
            envFrom: &secrets
              - secretRef: {name: afterclick-stores}
            ports:
              - {name: gcs, containerPort: 6379}
              - {name: dashboard, containerPort: 8265}
            resources:
              requests: {cpu: "2", memory: 12Gi}
              limits: {cpu: "2", memory: 12Gi}
  workerGroupSpecs:
    - groupName: cpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 16
      rayStartParams: {}
      template:
        metadata:
          labels: *labels
        spec:
          serviceAccountName: afterclick-worker
          securityContext: *non-root
          containers:
            - name: ray-worker
              image: afterclick:cpu
              securityContext: *unprivileged
              envFrom: *secrets
              resources:
                requests: {cpu: "4", memory: 16Gi}
                limits: {cpu: "4", memory: 16Gi}
    - groupName: gpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 4
      rayStartParams: {}
      template:
        metadata:
          labels: *labels
        spec:
          serviceAccountName: afterclick-worker
          securityContext: *non-root
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
          containers:
            - name: ray-worker
              image: afterclick:gpu
              securityContext: *unprivileged
              envFrom: *secrets
              resources:
                requests: {cpu: "6", memory: 24Gi, nvidia.com/gpu: "1"}
                limits: {cpu: "6", memory: 24Gi, nvidia.com/gpu: "1"}
