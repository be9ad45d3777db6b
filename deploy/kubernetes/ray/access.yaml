# Whoever reaches Ray with its token can run code there, and Ray's traffic is not encrypted.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: ray
spec:
  podSelector:
    matchLabels: {app: ray}
  policyTypes: [Ingress, Egress]
  ingress:
    - from: [{podSelector: {matchLabels: {app: ray}}}]
    - from: [{podSelector: {matchLabels: {app: night}}}]
      ports: [{port: 10001}]
  # Everything but the metadata address. Narrow the last rule to your S3 store if you can.
  egress:
    - to: [{namespaceSelector: {}}]
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    - to: [{ipBlock: {cidr: 0.0.0.0/0, except: [169.254.169.254/32]}}]
