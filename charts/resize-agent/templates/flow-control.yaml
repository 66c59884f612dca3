{{- if dig "enabled" true (.Values.flowControl | default dict) }}
# On a busy API server, a rescue's patch must not queue behind the status writes of every node, which have the same user.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: "{{ .Release.Name }}"
spec:
  type: Limited
  limited:
    # The levels that Kubernetes brings have 245 shares together.
    nominalConcurrencyShares: 10
    lendablePercent: 50
    limitResponse:
      type: Queue
      queuing: { queues: 64, handSize: 6, queueLengthLimit: 50 }
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: "{{ .Release.Name }}"
spec:
  matchingPrecedence: 1000
  priorityLevelConfiguration: { name: "{{ .Release.Name }}" }
  # The boosts of one namespace's rollout then delay no rescue in another.
  distinguisherMethod: { type: ByNamespace }
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: { name: "{{ .Release.Name }}", namespace: "{{ .Release.Namespace }}" }
        # The systemd service.
        - kind: Group
          group: { name: resize-agent }
      resourceRules:
        - { apiGroups: [""], resources: [pods/resize], verbs: [patch], namespaces: ["*"] }
{{- if (include "resize-agent.controller" . | fromYaml).enabled }}
---
# Nor must the controller lose its Lease to its own backlog.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: "{{ .Release.Name }}-controller"
spec:
  matchingPrecedence: 1000
  priorityLevelConfiguration: { name: leader-election }
  distinguisherMethod: { type: ByUser }
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: { name: "{{ .Release.Name }}-controller", namespace: "{{ .Release.Namespace }}" }
      resourceRules:
        - { apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, get, patch], namespaces: ["{{ .Release.Namespace }}"] }
{{- end }}
{{- end }}
