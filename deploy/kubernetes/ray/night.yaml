apiVersion: batch/v1
kind: CronJob
metadata:
  name: night
spec:
  jobTemplate:
    spec:
      template:
        spec:
          containers:
            - name: oncorisk
              env:
                - {name: ONCORISK_ENGINES__RAY_ADDRESS, value: "ray://ray-head-svc:10001"}
                - name: RAY_AUTH_TOKEN
                  valueFrom: {secretKeyRef: {name: ray, key: token}}
