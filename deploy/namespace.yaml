apiVersion: v1
kind: Namespace
metadata:
  name: resize-agent
  labels:
    # Pod Security allows hostPath volumes at this level only.
    pod-security.kubernetes.io/enforce: privileged
