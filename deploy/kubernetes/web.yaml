apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  # Each server counts failed sign-ins in its own memory, so more replicas allow more guesses.
  replicas: 1
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: oncorisk
          image: oncorisk
          args: [serve, --port, "8000"]
          envFrom:
            - configMapRef: {name: settings}
            - secretRef: {name: credentials}
          env:
            - {name: ONCORISK_WEB__HOST, value: 0.0.0.0}
            - {name: ONCORISK_WEB__TLS_CERTIFICATE, value: /run/tls/tls.crt}
            - {name: ONCORISK_WEB__TLS_KEY, value: /run/tls/tls.key}
          ports:
            - {name: https, containerPort: 8000}
          startupProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 2
            failureThreshold: 150
          # Only readiness asks the warehouse, since a restart would not bring that back.
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            timeoutSeconds: 10
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: state, mountPath: /var/lib/oncorisk}
            - {name: tmp, mountPath: /tmp}
            - {name: tls, mountPath: /run/tls, readOnly: true}
      volumes:
        - {name: state, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        - {name: tls, secret: {secretName: tls, defaultMode: 0440}}
---
apiVersion: v1
kind: Service
metadata:
  name: web
spec:
  selector: {app: web}
  ports:
    - {name: https, port: 443, targetPort: https}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: web
spec:
  podSelector:
    matchLabels: {app: web}
  ingress:
    - ports: [{port: https}]
