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

logLevel: info # or error, warn or debug

# Gives Pods their policies and their WorkloadSize. Without it and its CRDs, only annotations work.
controller:
  enabled: true
  replicas: 2 # one leads, and any others stand by
  nodeSelector:
    kubernetes.io/os: linux
  tolerations: []
  affinity: {}
  priorityClassName: system-cluster-critical
  # No CPU limit: a new Pod's boost waits for the controller.
  resources:
    requests: { cpu: 50m, memory: 64Mi }
    limits: { memory: 1Gi }

# The admission policy that gives a new Pod its WorkloadSize. It is installed only where the cluster has
# MutatingAdmissionPolicy. Without it, the agent resizes the Pod once it is on a node.
atCreation:
  enabled: true

# A placeholder Pod on each node, which keeps room from the scheduler for running Pods to grow into.
reserve:
  enabled: false
  share: up to 10% # of the node's memory, for Guaranteed Pods; 10% or cpu=5%,memory=10% is always held
  nodeSelector: {} # empty means the agent's

# Gives the agent hostPID and four capabilities, with which it reads the memory settings of running programs and a JVM's
# heap, trims a JVM, and sets OOM scores. All else works without them.
processes:
  enabled: true

# The admission policy that refuses a deadly shrink of a guarded Pod.
guard:
  enabled: true

# Gives the agents' resizes a priority level of their own in the API server, so that a rescue waits for no other call.
flowControl:
  enabled: true

# `helm uninstall` first puts every Pod back at its template's size, and removes all that the product has written.
uninstallHook:
  enabled: true

# The ClusterRole <release>-user, for people who use `kubectl resize`.
userRole:
  aggregate: false # true gives its rights to everyone who has the role edit or admin

# Adds a SecurityContextConstraints for the agent, and runs it with the SELinux type spc_t.
openshift:
  enabled: false

# Needs the Prometheus Operator.
podMonitor:
  enabled: false
  interval: 30s
  labels: {}

nodeSelector:
  kubernetes.io/os: linux
tolerations:
  - operator: Exists
affinity: {}
podAnnotations: {}
podLabels: {} # any but app.kubernetes.io/name, which selects the Pods

# A critical class brings the ResourceQuota that GKE asks for. Empty means no class.
priorityClassName: system-node-critical

# Merged over the container's defaults, which are in templates/_helpers.tpl.
securityContext: {}

# The CPU request is the agent's share of a saturated node, where a rescue has seconds.
# No CPU limit: reclaim runs on the agent's time, and a throttled agent would leave a fence standing.
resources:
  requests: { cpu: 250m, memory: 32Mi }
  limits: { memory: 128Mi }
