apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: resize-agent
resources:
  - namespace.yaml
  - crds/clusterresizepolicies.yaml
  - crds/resizepauses.yaml
  - crds/resizepolicies.yaml
  - crds/workloadsizes.yaml
  - quota.yaml
  - flow-control.yaml
  - rbac.yaml
  - user.yaml
  - confinement.yaml
  - guard.yaml
  - pause.yaml
  - daemonset.yaml
  - controller.yaml
# The generated name carries a hash, so a changed config restarts the agents and the controller.
configMapGenerator:
  - name: resize-agent
    files: [config.yaml]
