# The shipped manifests, with the lab's config.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: resize-agent
resources: [../../../deploy]
configMapGenerator:
  - name: resize-agent
    behavior: replace
    files: [config.yaml]
# An emulated CPU does a tenth of the work, and the cases keep both busy.
patches:
  - target: { kind: DaemonSet }
    patch: '[{"op": "replace", "path": "/spec/template/spec/containers/0/resources/requests/cpu", "value": "200m"}]'
