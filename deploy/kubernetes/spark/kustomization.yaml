# The night's pod is Spark's driver. It creates executor pods, which end with it. No operator is needed.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [access.yaml]
patches: [{path: night.yaml}]
configurations: [image-field.yaml]
configMapGenerator:
  - {name: spark-executor, files: [executor.yaml]}
