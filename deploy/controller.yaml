# The controller gives each Pod its policy, and moves Pods from nodes that are too full. It has no access to any node.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: resize-agent-controller
  namespace: resize-agent
---
# RBAC cannot say "one annotation": confinement.yaml does.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: resize-agent-controller
rules:
  - apiGroups: [""]
    resources: [limitranges, namespaces, nodes, pods, resourcequotas]
    verbs: [list, watch]
  # It watches for FailedCreate, and says when a size has lapsed or is withdrawn.
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch, create]
  # The annotation goes through pods/status, so the controller cannot change an image.
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  - apiGroups: [policy.resize-agent]
    resources: [clusterresizepolicies, resizepolicies]
    verbs: [list, watch]
  - apiGroups: [policy.resize-agent]
    resources: [clusterresizepolicies/status, resizepolicies/status, workloadsizes/status]
    verbs: [patch]
  - apiGroups: [policy.resize-agent]
    resources: [workloadsizes]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [list, watch]
  - apiGroups: [autoscaling.k8s.io]
    resources: [verticalpodautoscalers]
    verbs: [list, watch]
  # To follow a Pod's owners to its workload, and to the one that an autoscaler targets.
  - apiGroups: [""]
    resources: [replicationcontrollers]
    verbs: [get]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, replicasets, statefulsets]
    verbs: [get]
  - apiGroups: [batch]
    resources: [cronjobs, jobs]
    verbs: [get]
  # To move a Pod from a node that has too little room, and to know whether its replacement could come back.
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingadmissionpolicybindings]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: resize-agent-controller
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: resize-agent-controller
subjects:
  - kind: ServiceAccount
    name: resize-agent-controller
    namespace: resize-agent
---
# A ClusterRole with this label lets the controller follow owners of an operator's own kinds.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: resize-agent-owners
aggregationRule:
  clusterRoleSelectors:
    - matchLabels:
        resize-agent/aggregate-to-controller: "true"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: resize-agent-owners
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: resize-agent-owners
subjects:
  - kind: ServiceAccount
    name: resize-agent-controller
    namespace: resize-agent
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: resize-agent-controller
  namespace: resize-agent
rules:
  # RBAC cannot limit a creation to one name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [resize-agent-controller]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: resize-agent-controller
  namespace: resize-agent
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: resize-agent-controller
subjects:
  - kind: ServiceAccount
    name: resize-agent-controller
    namespace: resize-agent
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: resize-agent-controller
  namespace: resize-agent
  labels:
    app.kubernetes.io/name: resize-agent-controller
spec:
  # One leads, and the other stands by.
  replicas: 2
  strategy:
    # No surge: on a full cluster a further replica would preempt somebody.
    rollingUpdate: { maxSurge: 0, maxUnavailable: 1 }
  selector:
    matchLabels:
      app.kubernetes.io/name: resize-agent-controller
  template:
    metadata:
      labels:
        app.kubernetes.io/name: resize-agent-controller
      annotations:
        resize-agent/ignore: "true"
    spec:
      serviceAccountName: resize-agent-controller
      enableServiceLinks: false
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: resize-agent-controller
      priorityClassName: system-cluster-critical
      nodeSelector:
        kubernetes.io/os: linux
      containers:
        - name: controller
          image: resize-agent:0.2.0
          imagePullPolicy: IfNotPresent
          args: [controller]
          env:
            - name: RESIZE_AGENT_LISTEN
              valueFrom: { fieldRef: { fieldPath: status.podIP } }
            - { name: RESIZE_AGENT_CONFIG, value: /etc/resize-agent/config.yaml }
            - { name: RESIZE_AGENT_LOG, value: info }
          ports:
            - { name: http, containerPort: 9465 }
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            timeoutSeconds: 5
          # No CPU limit: a new Pod's boost waits for the controller.
          resources:
            requests: { cpu: 50m, memory: 64Mi }
            limits: { memory: 1Gi }
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
          volumeMounts:
            - { name: config, mountPath: /etc/resize-agent, readOnly: true }
      volumes:
        # The agent's config says which namespaces are served.
        - name: config
          configMap: { name: resize-agent }
