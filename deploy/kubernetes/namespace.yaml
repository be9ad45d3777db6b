apiVersion: v1
kind: Namespace
metadata:
  name: oncorisk
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
# Nothing may connect to a pod here unless another policy lets it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: closed
spec:
  podSelector: {}
  policyTypes: [Ingress]
