# The shipped manifests, with the lab's config.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: resize-agent
resources: [../../../deploy]
configMapGenerator:
  - name: resize-agent
    behavior: replace
    files: [config.yaml]
