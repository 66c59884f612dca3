# Takes away the agent's rights on other processes. List it under `components`, beside the base under `resources`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: { kind: DaemonSet, name: resize-agent }
    patch: |
      - { op: remove, path: /spec/template/spec/hostPID }
      - { op: remove, path: /spec/template/spec/containers/0/securityContext/capabilities/add }
