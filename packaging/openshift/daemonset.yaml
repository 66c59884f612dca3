apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: resize-agent
  namespace: resize-agent
spec:
  template:
    metadata:
      annotations:
        # Otherwise a constraint of higher priority could admit the Pod, and change it.
        openshift.io/required-scc: resize-agent
    spec:
      containers:
        - name: agent
          securityContext:
            # container_t may neither write cgroups nor talk to systemd.
            seLinuxOptions: { type: spc_t, level: s0 }
