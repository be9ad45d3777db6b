# The image turns Ray's usage reports off, and its HOME holds the file that stops Ray's calls to the cloud's
# metadata addresses. Mount nothing over /home/oncorisk.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: ray
spec:
  headGroupSpec:
    rayStartParams:
      include-dashboard: "false"
      num-cpus: "0"
    template:
      metadata:
        labels: {app: ray}
      spec:
        automountServiceAccountToken: false
        enableServiceLinks: false
        securityContext: &pod-security
          runAsNonRoot: true
          seccompProfile: {type: RuntimeDefault}
        containers:
          - name: ray
            image: oncorisk
            # Not envFrom: KubeRay copies only `env` to the container in which a worker waits for the head.
            env: &environment
              - {name: RAY_AUTH_MODE, value: token}
              - name: RAY_AUTH_TOKEN
                valueFrom: {secretKeyRef: {name: ray, key: token}}
              # The head forks a server for each client, and gRPC's fork handlers sometimes crash the child.
              - {name: GRPC_ENABLE_FORK_SUPPORT, value: "0"}
            ports:
              - {name: gcs-server, containerPort: 6379}
              - {name: client, containerPort: 10001}
            # KubeRay's own probes need wget and the dashboard.
            livenessProbe: &healthy
              httpGet: {path: /api/local_raylet_healthz, port: 52365}
              timeoutSeconds: 10
              failureThreshold: 30
            readinessProbe:
              tcpSocket: {port: 10001}
            resources:
              requests: {cpu: "1", memory: 4Gi}
              limits: {memory: 4Gi}
            securityContext: &container-security
              allowPrivilegeEscalation: false
              capabilities: {drop: [ALL]}
              readOnlyRootFilesystem: true
            # KubeRay adds /dev/shm, as large as the memory limit.
            volumeMounts: &mounts
              - {name: state, mountPath: /var/lib/oncorisk}
              - {name: tmp, mountPath: /tmp}
        volumes: &volumes
          - {name: state, emptyDir: {}}
          - {name: tmp, emptyDir: {}}
  workerGroupSpecs:
    - groupName: workers
      replicas: 2
      minReplicas: 2
      maxReplicas: 2
      rayStartParams:
        num-cpus: "2"
      template:
        metadata:
          labels: {app: ray}
        spec:
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext: *pod-security
          containers:
            - name: ray
              image: oncorisk
              env: *environment
              livenessProbe: *healthy
              readinessProbe: *healthy
              resources:
                requests: {cpu: "2", memory: 8Gi}
                limits: {memory: 8Gi}
              securityContext: *container-security
              volumeMounts: *mounts
          volumes: *volumes
