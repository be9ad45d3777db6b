apiVersion: v1
kind: ServiceAccount
metadata:
  name: night
automountServiceAccountToken: false
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: night
spec:
  schedule: 15 4 * * *
  timeZone: Etc/UTC # kustomization.yaml puts the site's here
  startingDeadlineSeconds: 43200
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      activeDeadlineSeconds: 21600
      # The waits double from 10 seconds, so these retries span about half an hour.
      backoffLimit: 8
      podFailurePolicy:
        rules:
          # A drained or preempted pod uses up no retry.
          - action: Ignore
            onPodConditions: [{type: DisruptionTarget}]
          # These need a person. Any other failure may pass.
          - action: FailJob
            onExitCodes: {containerName: oncorisk, operator: In, values: [2, 3]}
      template:
        metadata:
          labels: {app: night}
        spec:
          restartPolicy: Never
          serviceAccountName: night
          terminationGracePeriodSeconds: 120
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: oncorisk
              image: oncorisk
              args: [run, $(EXTRACTS)]
              envFrom:
                - configMapRef: {name: settings}
                - secretRef: {name: credentials}
              env:
                # By default it would use every core of the node.
                - name: ONCORISK_ENGINES__CORES
                  valueFrom: {resourceFieldRef: {resource: requests.cpu}}
              resources:
                requests: {cpu: "2", memory: 8Gi}
                limits: {memory: 8Gi}
              securityContext:
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
                readOnlyRootFilesystem: true
              volumeMounts:
                - {name: state, mountPath: /var/lib/oncorisk}
                - {name: tmp, mountPath: /tmp}
                - {name: shm, mountPath: /dev/shm}
          volumes:
            - {name: state, emptyDir: {}}
            - {name: tmp, emptyDir: {}}
            # Ray's object store takes 30% of the memory limit.
            - {name: shm, emptyDir: {medium: Memory, sizeLimit: 3Gi}}
