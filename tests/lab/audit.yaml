# Every request of the agent, and everyone's writes to Pods and events, so that tests can count them.
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - level: Metadata
    userGroups: [resize-agent, "system:serviceaccounts:resize-agent"]
  - level: Metadata
    verbs: [create, update, patch, delete, deletecollection]
    resources:
      - group: ""
        resources: [pods, pods/*, events]
  - level: None
