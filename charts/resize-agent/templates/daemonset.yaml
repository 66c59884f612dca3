apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: "{{ .Release.Name }}"
  namespace: "{{ .Release.Namespace }}"
  labels:
    app.kubernetes.io/name: resize-agent
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: resize-agent
  updateStrategy:
    # No surge: a node's state directory takes one agent at a time.
    rollingUpdate: { maxSurge: 0, maxUnavailable: 10% }
  template:
    metadata:
      labels:
        app.kubernetes.io/name: resize-agent
        {{- with omit (.Values.podLabels | default dict) "app.kubernetes.io/name" }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      annotations:
        # The agent reads its config once, so a change must restart it.
        checksum/config: {{ toYaml .Values.config | sha256sum | quote }}
        {{- $annotations := omit (.Values.podAnnotations | default dict) "checksum/config" }}
        {{- if (.Values.openshift).enabled }}
        {{- $annotations = merge $annotations (dict "openshift.io/required-scc" .Release.Name) }}
        {{- end }}
        {{- with $annotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: "{{ .Release.Name }}"
      {{- with include "resize-agent.priorityClassName" . }}
      priorityClassName: {{ quote . }}
      {{- end }}
      enableServiceLinks: false
      {{- if include "resize-agent.readsProcesses" . }}
      hostPID: true
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      nodeSelector: {{- toYaml .Values.nodeSelector | nindent 8 }}
      tolerations: {{- toYaml .Values.tolerations | nindent 8 }}
      {{- with .Values.affinity }}
      affinity: {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: agent
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [run]
          env:
            - name: NODE_NAME
              valueFrom: { fieldRef: { fieldPath: spec.nodeName } }
            - name: POD_UID
              valueFrom: { fieldRef: { fieldPath: metadata.uid } }
            - name: POD_NAMESPACE
              valueFrom: { fieldRef: { fieldPath: metadata.namespace } }
            - name: RESIZE_AGENT_LISTEN
              valueFrom: { fieldRef: { fieldPath: status.podIP } }
            - { name: RESIZE_AGENT_CONFIG, value: /etc/resize-agent/config.yaml }
            - { name: RESIZE_AGENT_CGROUP_ROOT, value: /host/cgroup }
            - { name: RESIZE_AGENT_STATE_DIR, value: /run/resize-agent }
            - { name: RESIZE_AGENT_LOG, value: {{ .Values.logLevel | default "info" }} }
          ports:
            - { name: http, containerPort: 9464 }
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            timeoutSeconds: 5
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext: {{- include "resize-agent.securityContext" . | nindent 12 }}
          volumeMounts:
            - { name: cgroup, mountPath: /host/cgroup }
            - { name: dbus, mountPath: /run/dbus, readOnly: true }
            - { name: systemd, mountPath: /run/systemd, readOnly: true }
            - { name: state, mountPath: /run/resize-agent }
            - { name: config, mountPath: /etc/resize-agent, readOnly: true }
      volumes:
        - name: cgroup
          hostPath: { path: /sys/fs/cgroup, type: Directory }
        # Root on the node: see docs/security.md. The directory, because a restarted bus makes a new socket.
        - name: dbus
          hostPath: { path: /run/dbus, type: DirectoryOrCreate }
        # Root likewise: systemd's own socket, for a node with no bus. It stays empty on a node with no systemd.
        - name: systemd
          hostPath: { path: /run/systemd, type: DirectoryOrCreate }
        # The journal must outlive the Pod, and not the boot.
        - name: state
          hostPath: { path: /run/resize-agent, type: DirectoryOrCreate }
        - name: config
          configMap: { name: "{{ .Release.Name }}" }
