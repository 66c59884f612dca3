# Above ordinary Pods, so that the scheduler does not preempt the reserve for them, and under the system's own.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: resize-agent-reserve
value: 1000000000
preemptionPolicy: Never
description: Placeholders that keep room on each node for running Pods to grow into.
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: resize-agent-reserve
  namespace: resize-agent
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
        # The agent grows the memory request as far as Guaranteed Pods need it. "10%" always holds CPU and memory.
        resize-agent/reserve: "up to 10%"
    spec:
      priorityClassName: resize-agent-reserve
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      # Every node has this label. Karpenter does not know it for a node that it has yet to launch, and so does not
      # take one node's placeholder for the overhead of every instance type.
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions: [{ key: kubernetes.io/hostname, operator: Exists }]
      containers:
        - name: placeholder
          image: resize-agent:0.2.0
          imagePullPolicy: IfNotPresent
          args: [placeholder]
          resources:
            requests: { cpu: 1m, memory: 4Mi }
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
