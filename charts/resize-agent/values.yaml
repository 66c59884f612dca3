image:
  repository: resize-agent
  tag: "" # empty means the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: [] # such as [{ name: registry }]

# The agent's config file, at its defaults.
config:
  namespaces:
    include: [] # empty means all
    exclude: [kube-system]
  shrink:
    observe: 30s
    history: 1h
    timeout: 5m
    hold: 5s # at most 10s
  queue:
    strategy: BestEffortFIFO # or StrictFIFO
    timeout: 1h
  preemption:
    mode: Never # or Shrink, or Evict, which adds the right to evict
  kueue:
    charge: false # true adds rights on Kueue's Workloads
  rescue:
    tripwire: true
  vpa:
    cooldown: 2m

# The admission policy that refuses a deadly shrink of a Pod annotated resize-agent/guard.
guard:
  enabled: true

# Needs the Prometheus Operator.
podMonitor:
  enabled: false
  interval: 30s
  labels: {}

nodeSelector:
  kubernetes.io/os: linux
tolerations:
  - operator: Exists

# No CPU limit: reclaim runs on the agent's time, and a throttled agent would leave a fence standing.
resources:
  requests: { cpu: 100m, memory: 32Mi }
  limits: { memory: 128Mi }
