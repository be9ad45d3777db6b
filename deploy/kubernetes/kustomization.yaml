# The only file that a site has to edit. See docs/deploy.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: oncorisk
resources: [namespace.yaml, night.yaml, web.yaml]
# Without one of these, that engine runs inside the night's own pod.
components: [spark, ray]

images:
  - name: oncorisk
    newName: oncorisk # where you pushed it
    newTag: 0.2.0

configMapGenerator:
  - name: settings
    literals:
      - ONCORISK_WORKSPACE=s3://BUCKET/workspace
      - EXTRACTS=s3://BUCKET/extracts
      - ONCORISK_TIMEZONE=America/Chicago
      - ONCORISK_LOG_FORMAT=json
      - AWS_REGION=us-east-1

replacements:
  - source: {kind: ConfigMap, name: settings, fieldPath: data.ONCORISK_TIMEZONE}
    targets:
      - select: {kind: CronJob}
        fieldPaths: [spec.timeZone]
