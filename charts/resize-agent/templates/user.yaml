# For people who use `kubectl resize`. It is bound to nobody.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "{{ .Release.Name }}-user"
  {{- if (.Values.userRole).aggregate }}
  labels:
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
  {{- end }}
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
  # To tell whether a growth fits, and to count nodes. Only a ClusterRoleBinding grants it, and only the report from
  # Prometheus cannot do without.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list]
  # To refuse a pause of a mistyped namespace.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  # For import, and for the report from Prometheus.
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [list]
  - apiGroups: [autoscaling.k8s.io]
    resources: [verticalpodautoscalers]
    verbs: [list]
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [startupcpuboosts]
    verbs: [list]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list]
