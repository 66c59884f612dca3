{{- $controller := include "resize-agent.controller" . | fromYaml }}
{{- $classes := list }}
{{- range list (include "resize-agent.priorityClassName" .) ($controller.enabled | ternary $controller.priorityClassName "") | uniq }}
{{- if has . (list "system-node-critical" "system-cluster-critical") }}
{{- $classes = append $classes . }}
{{- end }}
{{- end }}
{{- if $classes }}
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
      - { scopeName: PriorityClass, operator: In, values: [{{ join ", " $classes }}] }
{{- end }}
