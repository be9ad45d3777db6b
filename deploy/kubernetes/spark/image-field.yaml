# Spark takes its executors' image from a setting, so `images` must rewrite the annotation that feeds it.
images:
  - {kind: CronJob, path: spec/jobTemplate/spec/template/metadata/annotations/executor-image}
