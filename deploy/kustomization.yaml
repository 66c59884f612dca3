apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: resize-agent
resources:
  - namespace.yaml
  - quota.yaml
  - rbac.yaml
  - user.yaml
  - confinement.yaml
  - guard.yaml
  - daemonset.yaml
# The generated name carries a hash, so a changed config restarts the agents.
configMapGenerator:
  - name: resize-agent
    files: [config.yaml]
