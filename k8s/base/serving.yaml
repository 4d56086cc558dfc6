apiVersion: ray.io/v1
kind: RayService
metadata:
  name: afterclick
spec:
  serveConfigV2: |
    proxy_location: EveryNode
    http_options:
      host: 0.0.0.0
      port: 8000
    applications:
      - name: afterclick
        import_path: afterclick.serving.app:build
        route_prefix: /
        args:
          host: 0.0.0.0
        deployments:
          - name: Ranker
            ray_actor_options:
              num_cpus: 1
            autoscaling_config:
              min_replicas: 2
              max_replicas: 20
              target_ongoing_requests: 2
              upscale_delay_s: 15
              downscale_delay_s: 600
            graceful_shutdown_timeout_s: 30
  rayClusterConfig:
    rayVersion: 2.61.0
    authOptions:
      mode: token
    enableInTreeAutoscaling: true
    autoscalerOptions:
      version: v2
      securityContext: &unprivileged
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
    headGroupSpec:
      rayStartParams:
        num-cpus: "0"  # keeps replicas off the head
      template:
        metadata:
          labels: &labels
            app.kubernetes.io/part-of: afterclick
            app.kubernetes.io/component: serving
        spec:
          serviceAccountName: afterclick-serving-head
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
                - secretRef: {name: afterclick-tokens}
              env: &serve-settings
                - {name: RAY_SERVE_ENABLE_HA_PROXY, value: "1"}
                - {name: RAY_SERVE_THROUGHPUT_OPTIMIZED, value: "1"}
              ports:
                - {name: gcs, containerPort: 6379}
                - {name: dashboard, containerPort: 8265}
                - {name: serve, containerPort: 8000}
              resources:
                requests: {cpu: "1", memory: 4Gi}
                limits: {cpu: "1", memory: 4Gi}
              readinessProbe:
                httpGet: {path: /api/gcs_healthz, port: dashboard}
                timeoutSeconds: 5
              livenessProbe: &node-is-alive
                httpGet: {path: /api/local_raylet_healthz, port: 52365}
                initialDelaySeconds: 30
                timeoutSeconds: 5
                failureThreshold: 12
    workerGroupSpecs:
      - groupName: rankers
        replicas: 2
        minReplicas: 2
        maxReplicas: 20
        rayStartParams:
          num-cpus: "1"  # one replica a pod; the second core is for HAProxy and background work
        template:
          metadata:
            labels: *labels
          spec:
            serviceAccountName: afterclick-worker
            securityContext: *non-root
            terminationGracePeriodSeconds: 60
            topologySpreadConstraints:
              - maxSkew: 1
                topologyKey: kubernetes.io/hostname
                whenUnsatisfiable: ScheduleAnyway
                labelSelector:
                  matchLabels: *labels
            containers:
              - name: ray-worker
                image: afterclick:cpu
                securityContext: *unprivileged
                envFrom: *secrets
                env: *serve-settings
                ports:
                  - {name: serve, containerPort: 8000}
                resources:
                  requests: {cpu: "2", memory: 6Gi}
                  limits: {cpu: "2", memory: 6Gi}
                # Serve fails this check while it drains the node, which takes the pod out of the Service.
                readinessProbe:
                  httpGet: {path: /-/healthz, port: serve}
                  periodSeconds: 2
                  timeoutSeconds: 2
                  failureThreshold: 2
                livenessProbe: *node-is-alive
                # An evicted pod keeps answering until every node has dropped it from the Service.
                lifecycle:
                  preStop:
                    exec: {command: [sleep, "20"]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: afterclick-serving
spec:
  minAvailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/component: serving
      ray.io/node-type: worker
