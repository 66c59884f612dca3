apiVersion: v1
kind: ServiceAccount
metadata:
  name: resize-agent
  namespace: resize-agent
---
# RBAC cannot say "on its own node": confinement.yaml does.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: resize-agent
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods, limitranges]
    verbs: [list, watch]
  # Conditions and annotations both go through pods/status, so the agent cannot change an image.
  - apiGroups: [""]
    resources: [pods/status, pods/resize]
    verbs: [patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  - apiGroups: [autoscaling.k8s.io]
    resources: [verticalpodautoscalers]
    verbs: [list, watch]
  # To follow a Pod's owners to the topmost, which a VerticalPodAutoscaler targets and Kueue admits.
  - apiGroups: [apps]
    resources: [daemonsets, deployments, replicasets, statefulsets]
    verbs: [get]
  - apiGroups: [batch]
    resources: [cronjobs, jobs]
    verbs: [get]
  # To stop the sizing of new Pods while the controller is away. An admission policy allows no other change.
  - apiGroups: [policy.resize-agent]
    resources: [workloadsizes]
    verbs: [list, patch]
  # To tell whether a controller runs.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [resize-agent-controller]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: resize-agent
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: resize-agent
subjects:
  - kind: ServiceAccount
    name: resize-agent
    namespace: resize-agent
