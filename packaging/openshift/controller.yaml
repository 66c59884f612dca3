apiVersion: apps/v1
kind: Deployment
metadata:
  name: resize-agent-controller
  namespace: resize-agent
spec:
  template:
    spec:
      containers:
        - name: controller
          # OpenShift's default constraint chooses the IDs.
          securityContext: { runAsUser: null, runAsGroup: null }
