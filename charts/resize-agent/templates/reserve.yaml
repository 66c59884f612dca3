{{- if (.Values.reserve).enabled }}
# Above ordinary Pods, so that the scheduler does not preempt the reserve for them, and under the system's own.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: "{{ .Release.Name }}-reserve"
value: 1000000000
preemptionPolicy: Never
description: Placeholders that keep room on each node for running Pods to grow into.
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: "{{ .Release.Name }}-reserve"
  namespace: "{{ .Release.Namespace }}"
  labels:
    app.kubernetes.io/name: resize-agent-reserve
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: resize-agent-reserve
  updateStrategy:
    # No surge: on a full node a second placeholder would never fit.
    rollingUpdate: { maxSurge: 0, maxUnavailable: 10% }
  template:
    metadata:
      labels:
        app.kubernetes.io/name: resize-agent-reserve
      annotations:
        resize-agent/reserve: {{ .Values.reserve.share | default "up to 10%" | quote }}
    spec:
      priorityClassName: "{{ .Release.Name }}-reserve"
      automountServiceAccountToken: false
      enableServiceLinks: false
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      nodeSelector: {{- toYaml (.Values.reserve.nodeSelector | default .Values.nodeSelector) | nindent 8 }}
      {{- with .Values.tolerations }}
      tolerations: {{- toYaml . | nindent 8 }}
      {{- end }}
      # Every node has the label kubernetes.io/hostname. Karpenter does not know it for a node that it has yet to
      # launch, and so does not take one node's placeholder for the overhead of every instance type.
      {{- $affinity := deepCopy (.Values.affinity | default dict) }}
      {{- $terms := dig "nodeAffinity" "requiredDuringSchedulingIgnoredDuringExecution" "nodeSelectorTerms" (list dict) $affinity }}
      {{- range $terms }}
      {{- $_ := set . "matchExpressions" (append (.matchExpressions | default list) (dict "key" "kubernetes.io/hostname" "operator" "Exists")) }}
      {{- end }}
      {{- $required := dict "requiredDuringSchedulingIgnoredDuringExecution" (dict "nodeSelectorTerms" $terms) }}
      affinity: {{- toYaml (mergeOverwrite $affinity (dict "nodeAffinity" $required)) | nindent 8 }}
      containers:
        - name: placeholder
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [placeholder]
          resources:
            requests: { cpu: 1m, memory: 4Mi }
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
