apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: spark-driver
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, create, patch, delete, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: spark-driver
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: spark-driver}
subjects:
  - {kind: ServiceAccount, name: night}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: spark-driver
spec:
  podSelector:
    matchLabels: {app: night}
  ingress:
    - from: [{podSelector: {matchLabels: {app: spark}}}]
      ports: [{port: 7078}, {port: 7079}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: spark-executors
spec:
  podSelector:
    matchLabels: {app: spark}
  ingress:
    - from:
        - podSelector: {matchLabels: {app: spark}}
        - podSelector: {matchLabels: {app: night}}
