# Spark fills in the name, image, resources and environment.
apiVersion: v1
kind: Pod
metadata:
  labels: {app: spark}
spec:
  automountServiceAccountToken: false
  enableServiceLinks: false
  securityContext:
    runAsNonRoot: true
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: executor
      command: [tini, --, spark-executor]
      securityContext:
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
        readOnlyRootFilesystem: true
      volumeMounts:
        - {name: state, mountPath: /var/lib/oncorisk}
        - {name: tmp, mountPath: /tmp}
        # By this name Spark knows it as the place for shuffle files.
        - {name: spark-local-dir-1, mountPath: /var/spark}
  volumes:
    - {name: state, emptyDir: {}}
    - {name: tmp, emptyDir: {}}
    - {name: spark-local-dir-1, emptyDir: {}}
