# The rights that `kueue.charge: true` needs, for the DaemonSet and for the systemd service.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: resize-agent-kueue
rules:
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads]
    verbs: [list, watch, get, create, delete]
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: resize-agent-kueue
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: resize-agent-kueue
subjects:
  - kind: ServiceAccount
    name: resize-agent
    namespace: resize-agent
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: resize-agent
