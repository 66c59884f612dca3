apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: resize-agent
  namespace: resize-agent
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
    spec:
      serviceAccountName: resize-agent
      priorityClassName: system-node-critical
      enableServiceLinks: false
      # To see the processes of other containers. The component no-processes takes this and the capabilities away.
      hostPID: true
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: agent
          image: resize-agent:0.2.0
          imagePullPolicy: IfNotPresent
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
            - { name: RESIZE_AGENT_LOG, value: info }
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
          # The CPU request is the agent's share of a saturated node, where a rescue has seconds.
          # No CPU limit: reclaim runs on the agent's time, and a throttled agent would leave a fence standing.
          resources:
            requests: { cpu: 250m, memory: 32Mi }
            limits: { memory: 128Mi }
          securityContext:
            # Root owns the cgroup files; writing them takes no capability.
            runAsUser: 0
            privileged: false
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              # Two to read a process, one to attach to a JVM, and one to lower an OOM score: see docs/security.md.
              add: [SYS_PTRACE, DAC_OVERRIDE, KILL, SYS_RESOURCE]
            seccompProfile: { type: RuntimeDefault }
            # The runtime's default profile forbids D-Bus, and only this type also starts on a node with no AppArmor.
            appArmorProfile: { type: Unconfined }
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
          configMap: { name: resize-agent }
