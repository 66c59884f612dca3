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
        # The share of the node's allocatable CPU and memory, to which the agent grows the requests.
        resize-agent/reserve: {{ .Values.reserve.share | default "10%" | quote }}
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
      {{- with .Values.affinity }}
      affinity: {{- toYaml . | nindent 8 }}
      {{- end }}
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
