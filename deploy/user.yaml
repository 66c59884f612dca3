# For people who use `kubectl resize`. It is bound to nobody.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: resize-agent-user
rules:
  # A request is an annotation on the Pod.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [pods/resize]
    verbs: [patch]
  - apiGroups: [policy.resize-agent]
    resources: [resizepolicies, workloadsizes]
    verbs: [get, list, watch, create, update, patch, delete]
  # To find the Pods of a workload.
  - apiGroups: [apps]
    resources: [daemonsets, deployments, replicasets, statefulsets]
    verbs: [get]
  - apiGroups: [batch]
    resources: [cronjobs, jobs]
    verbs: [get]
  # To tell whether a growth fits. Only a ClusterRoleBinding grants it, and the plugin works without it.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get]
