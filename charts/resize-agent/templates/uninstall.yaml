{{- if dig "enabled" true (.Values.uninstallHook | default dict) }}
{{- $controller := include "resize-agent.controller" . | fromYaml }}
{{- $name := printf "%s-uninstall" .Release.Name }}
{{- /* `helm template` finds no cluster, and whoever applies its output would run the Job at once, and keep its rights. */}}
{{- $isLive := lookup "v1" "Namespace" "" "kube-system" | empty | not }}
# Helm makes these objects just before it deletes the release, while the agents still run, and removes them afterwards.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  annotations: {{- include "resize-agent.beforeDeletion" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  annotations: {{- include "resize-agent.beforeDeletion" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list]
  - apiGroups: [policy.resize-agent]
    resources: [workloadsizes]
    verbs: [list]
  - apiGroups: [autoscaling.k8s.io]
    resources: [verticalpodautoscalers]
    verbs: [list]
  {{- if $isLive }}
  - apiGroups: [""]
    resources: [pods, pods/resize, pods/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  - apiGroups: [policy.resize-agent]
    resources: [workloadsizes]
    verbs: [patch, delete]
  # The admission policy asks for the right to delete before it lets the agent's annotations be removed.
  - apiGroups: [policy.resize-agent]
    resources: [resizepauses]
    verbs: [get, create, patch, delete]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [resize-agent-controller]
    verbs: [list, delete]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  annotations: {{- include "resize-agent.beforeDeletion" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ $name }}
    namespace: {{ .Release.Namespace }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  annotations:
    {{- include "resize-agent.beforeDeletion" . | nindent 4 }}
    helm.sh/hook-weight: "1"
    helm.sh/hook-output-log-policy: hook-succeeded,hook-failed
spec:
  backoffLimit: 2
  ttlSecondsAfterFinished: 3600
  template:
    metadata:
      annotations:
        resize-agent/ignore: "true"
    spec:
      serviceAccountName: {{ $name }}
      restartPolicy: Never
      enableServiceLinks: false
      {{- if and $controller.enabled $controller.priorityClassName }}
      priorityClassName: {{ $controller.priorityClassName }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      nodeSelector: {{- toYaml $controller.nodeSelector | nindent 8 }}
      {{- with $controller.tolerations }}
      tolerations: {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: uninstall
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [uninstall, {{ $isLive | ternary "--yes" "--dry-run" }}]
          resources:
            requests: { cpu: 50m, memory: 64Mi }
            limits: { memory: 512Mi }
          securityContext:
            runAsNonRoot: true
            {{- if not (.Values.openshift).enabled }}
            runAsUser: 65532
            runAsGroup: 65532
            {{- end }}
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
{{- end }}
