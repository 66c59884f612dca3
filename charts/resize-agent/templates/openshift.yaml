{{- if (.Values.openshift).enabled }}
# Admits the agent's Pod as it is, and only the agent's ServiceAccount may use it.
apiVersion: security.openshift.io/v1
kind: SecurityContextConstraints
metadata:
  name: "{{ .Release.Name }}"
allowHostDirVolumePlugin: true
allowHostIPC: false
allowHostNetwork: false
allowHostPID: {{ include "resize-agent.readsProcesses" . | default false }}
allowHostPorts: false
allowPrivilegeEscalation: false
allowPrivilegedContainer: false
allowedCapabilities: {{ (include "resize-agent.securityContext" . | fromYaml).capabilities.add | default list | toJson }}
defaultAddCapabilities: []
priority: 0
readOnlyRootFilesystem: true
requiredDropCapabilities: [ALL]
runAsUser: { type: MustRunAs, uid: 0 }
seLinuxContext:
  type: MustRunAs
  # Without a level, admission would demand the one that it gave the namespace.
  seLinuxOptions: {{ (include "resize-agent.securityContext" . | fromYaml).seLinuxOptions | toJson }}
seccompProfiles: [runtime/default]
fsGroup: { type: RunAsAny }
supplementalGroups: { type: RunAsAny }
# The ServiceAccount's token is a projected volume.
volumes: [configMap, hostPath, projected]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "{{ .Release.Name }}-scc"
  namespace: "{{ .Release.Namespace }}"
rules:
  - apiGroups: [security.openshift.io]
    resources: [securitycontextconstraints]
    resourceNames: ["{{ .Release.Name }}"]
    verbs: [use]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "{{ .Release.Name }}-scc"
  namespace: "{{ .Release.Namespace }}"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "{{ .Release.Name }}-scc"
subjects:
  - kind: ServiceAccount
    name: "{{ .Release.Name }}"
    namespace: "{{ .Release.Namespace }}"
{{- end }}
