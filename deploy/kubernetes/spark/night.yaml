apiVersion: batch/v1
kind: CronJob
metadata:
  name: night
spec:
  jobTemplate:
    spec:
      template:
        metadata:
          annotations: {executor-image: oncorisk}
        spec:
          automountServiceAccountToken: true
          containers:
            - name: oncorisk
              env:
                - name: POD_NAME
                  valueFrom: {fieldRef: {fieldPath: metadata.name}}
                - name: POD_NAMESPACE
                  valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
                - name: EXECUTOR_IMAGE
                  valueFrom: {fieldRef: {fieldPath: "metadata.annotations['executor-image']"}}
                - name: SPARK_LOCAL_IP
                  valueFrom: {fieldRef: {fieldPath: status.podIP}}
                - {name: SPARK_LOCAL_HOSTNAME, value: $(SPARK_LOCAL_IP)}
                - name: ONCORISK_ENGINES__SPARK_MASTER
                  value: k8s://https://$(KUBERNETES_SERVICE_HOST):$(KUBERNETES_SERVICE_PORT)
                # The work is done by Python, whose memory is the overhead.
                - name: ONCORISK_ENGINES__SPARK_CONF
                  value: >-
                    {"spark.executor.instances": "2",
                    "spark.executor.cores": "2",
                    "spark.executor.memory": "1g",
                    "spark.executor.memoryOverhead": "5g",
                    "spark.driver.port": "7078",
                    "spark.driver.blockManager.port": "7079",
                    "spark.authenticate": "true",
                    "spark.network.crypto.enabled": "true",
                    "spark.network.crypto.cipher": "AES/GCM/NoPadding",
                    "spark.network.crypto.authEngineVersion": "2",
                    "spark.kubernetes.namespace": "$(POD_NAMESPACE)",
                    "spark.kubernetes.driver.pod.name": "$(POD_NAME)",
                    "spark.kubernetes.container.image": "$(EXECUTOR_IMAGE)",
                    "spark.kubernetes.executor.disableConfigMap": "true",
                    "spark.kubernetes.executor.podTemplateFile": "/run/spark/executor.yaml"}
              volumeMounts:
                - {name: spark-executor, mountPath: /run/spark, readOnly: true}
          volumes:
            - {name: spark-executor, configMap: {name: spark-executor}}
