image:
  repository: modelyard  # build the Dockerfile, and push it where the cluster can pull it
  tag: ""                # default: the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Keys of Secrets that already exist. The chart makes no Secret, and runs no Redis or PostgreSQL.
secrets:
  adminToken: { name: modelyard, key: admin-token }
  databaseUrl: { name: modelyard, key: database-url }
  redisUrl: { name: modelyard, key: redis-url }

# The config file, as TOML. The workers' termination grace follows its timeouts.drain_s.
config: ""
# Roles of your own: each name, and its Markdown.
roles: {}

# api, mcp, flower, migration and each pool of workers may also set: image, env, resources,
# nodeSelector, tolerations, affinity, runtimeClassName, podAnnotations, securityContext, sidecars,
# initContainers, volumes and volumeMounts.
api:
  replicas: 2
  resources: &small
    requests: { cpu: 100m, memory: 256Mi }
    limits: { memory: 1Gi }
mcp:
  replicas: 2
  resources: *small
flower:
  enabled: true
  resources: *small
migration:
  resources: *small

workers:
  - name: hosted
    keysSecret: modelyard-keys  # its keys are variables, such as OPENROUTER_API_KEY

# What a pool has unless it says otherwise.
workerDefaults:
  replicas: 2
  concurrency: 500
  providers: []  # default: all that it has keys for
  keysSecret: ""
  # Either of these two lets it run agent CLIs, and gives each replica a volume as its home folder.
  owner: ""
  share: false
  repos: []
  storage: { size: 10Gi, className: "" }
  autoscaling: { enabled: false, minReplicas: 1, maxReplicas: 10 }
  resources:
    requests: { cpu: 250m, memory: 256Mi }
    limits: { memory: 2Gi }

ingress:
  enabled: false
  host: ""
  className: ""
  tlsSecret: ""
  # These are for ingress-nginx. A run's stream must not be buffered, and can be silent for minutes.
  annotations:
    nginx.ingress.kubernetes.io/proxy-buffering: "off"
    nginx.ingress.kubernetes.io/proxy-read-timeout: "3600"
    nginx.ingress.kubernetes.io/proxy-send-timeout: "3600"
    nginx.ingress.kubernetes.io/proxy-body-size: 16m

prometheus:
  # A ServiceMonitor and the example alerts, for the Prometheus Operator.
  monitor: false
  labels: {}
  # Where KEDA finds Prometheus. Autoscaling needs it.
  url: ""
