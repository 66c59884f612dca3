# The rights that `preemption.mode: Evict` needs, for the DaemonSet and for the systemd service.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: resize-agent-evict
rules:
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: resize-agent-evict
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: resize-agent-evict
subjects:
  - kind: ServiceAccount
    name: resize-agent
    namespace: resize-agent
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: resize-agent
