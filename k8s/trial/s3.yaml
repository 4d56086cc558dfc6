apiVersion: v1
kind: Service
metadata:
  name: s3
spec:
  selector: {app.kubernetes.io/name: s3}
  ports:
    - {name: s3, port: 8333}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: s3
spec:
  serviceName: s3
  selector:
    matchLabels: {app.kubernetes.io/name: s3}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 100Gi}
  template:
    metadata:
      labels: {app.kubernetes.io/name: s3, app.kubernetes.io/component: store}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        fsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: s3
          image: chrislusf/seaweedfs:4.18
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          ports:
            - containerPort: 8333
          volumeMounts:
            - {name: data, mountPath: /data}
          resources:
            requests: {cpu: 500m, memory: 2Gi}
            limits: {memory: 2Gi}
          command: [weed, server]
          args:
            - -dir=/data
            - -ip=127.0.0.1  # of its parts, only S3 asks for a key, so only S3 listens outside the pod
            - -s3
            - -s3.ip.bind=0.0.0.0
            - -volume.max=0
            - -master.volumeSizeLimitMB=1024
            - -master.telemetry=false
          env:
            - name: AWS_ACCESS_KEY_ID
              valueFrom:
                secretKeyRef: {name: afterclick-stores, key: AWS_ACCESS_KEY_ID}
            - name: AWS_SECRET_ACCESS_KEY
              valueFrom:
                secretKeyRef: {name: afterclick-stores, key: AWS_SECRET_ACCESS_KEY}
          readinessProbe:
            tcpSocket: {port: 8333}
