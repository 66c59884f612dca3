{{/* These defaults are here because `helm upgrade --reuse-values` does not read a newer chart's values.yaml. */}}

{{- define "resize-agent.priorityClassName" -}}
{{ hasKey .Values "priorityClassName" | ternary .Values.priorityClassName "system-node-critical" }}
{{- end }}

{{- define "resize-agent.readsProcesses" -}}
{{ if dig "enabled" true (.Values.processes | default dict) }}true{{ end }}
{{- end }}

{{- define "resize-agent.defaultSecurityContext" -}}
# Root owns the cgroup files; writing them takes no capability.
runAsUser: 0
privileged: false
# The API server refuses a privileged container that may not escalate.
allowPrivilegeEscalation: {{ (.Values.securityContext).privileged | default false }}
readOnlyRootFilesystem: true
capabilities:
  drop: [ALL]
  {{- if include "resize-agent.readsProcesses" . }}
  # Two to read a process, one to attach to a JVM, and one to lower an OOM score.
  add: [SYS_PTRACE, DAC_OVERRIDE, KILL, SYS_RESOURCE]
  {{- end }}
seccompProfile: { type: RuntimeDefault }
# The runtime's default profile forbids D-Bus, and only this type also starts on a node with no AppArmor.
appArmorProfile: { type: Unconfined }
{{- if (.Values.openshift).enabled }}
# container_t may neither write cgroups nor talk to systemd.
seLinuxOptions: { type: spc_t, level: s0 }
{{- end }}
{{- end }}

{{- define "resize-agent.securityContext" -}}
{{- $defaults := include "resize-agent.defaultSecurityContext" . | fromYaml }}
{{- mergeOverwrite $defaults (.Values.securityContext | default dict) | toYaml }}
{{- end }}

{{- define "resize-agent.defaultController" -}}
enabled: true
replicas: 2
priorityClassName: system-cluster-critical
nodeSelector:
  kubernetes.io/os: linux
resources:
  requests: { cpu: 50m, memory: 64Mi }
  limits: { memory: 1Gi }
{{- end }}

{{- define "resize-agent.controller" -}}
{{- $values := include "resize-agent.defaultController" . | fromYaml }}
{{- range $key, $value := .Values.controller }}
{{- $_ := set $values $key $value }}
{{- end }}
{{- toYaml $values }}
{{- end }}

{{- define "resize-agent.beforeDeletion" -}}
helm.sh/hook: pre-delete
helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
