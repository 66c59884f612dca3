# Admits the agent's Pod as it is, and only the agent's ServiceAccount may use it.
apiVersion: security.openshift.io/v1
kind: SecurityContextConstraints
metadata:
  name: resize-agent
allowHostDirVolumePlugin: true
allowHostIPC: false
allowHostNetwork: false
allowHostPID: true
allowHostPorts: false
allowPrivilegeEscalation: false
allowPrivilegedContainer: false
allowedCapabilities: [SYS_PTRACE, DAC_OVERRIDE, KILL, SYS_RESOURCE]
defaultAddCapabilities: []
priority: 0
readOnlyRootFilesystem: true
requiredDropCapabilities: [ALL]
runAsUser: { type: MustRunAs, uid: 0 }
seLinuxContext:
  type: MustRunAs
  # Without a level, admission would demand the one that it gave the namespace.
  seLinuxOptions: { type: spc_t, level: s0 }
seccompProfiles: [runtime/default]
fsGroup: { type: RunAsAny }
supplementalGroups: { type: RunAsAny }
# The ServiceAccount's token is a projected volume.
volumes: [configMap, hostPath, projected]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: resize-agent-scc
  namespace: resize-agent
rules:
  - apiGroups: [security.openshift.io]
    resources: [securitycontextconstraints]
    resourceNames: [resize-agent]
    verbs: [use]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: resize-agent-scc
  namespace: resize-agent
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: resize-agent-scc
subjects:
  - kind: ServiceAccount
    name: resize-agent
    namespace: resize-agent
