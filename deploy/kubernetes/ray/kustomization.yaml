# A standing Ray cluster for the night's models. It needs the KubeRay operator.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [cluster.yaml, access.yaml]
patches: [{path: night.yaml}]
