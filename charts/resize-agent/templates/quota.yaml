{{- $class := include "resize-agent.priorityClassName" . }}
{{- if has $class (list "system-node-critical" "system-cluster-critical") }}
# GKE admits a Pod of a critical priority class outside kube-system only under a quota for that class.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: "{{ .Release.Name }}"
  namespace: "{{ .Release.Namespace }}"
spec:
  hard:
    pods: 1M
  scopeSelector:
    matchExpressions:
      - { scopeName: PriorityClass, operator: In, values: [{{ $class }}] }
{{- end }}
