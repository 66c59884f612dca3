# GKE admits a Pod of a critical priority class outside kube-system only under a quota for that class.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: resize-agent
  namespace: resize-agent
spec:
  hard:
    pods: 1M
  scopeSelector:
    matchExpressions:
      - { scopeName: PriorityClass, operator: In, values: [system-node-critical, system-cluster-critical] }
