# The shipped manifests, with the lab's config.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: resize-agent
resources: [../../../deploy]
configMapGenerator:
  - name: resize-agent
    behavior: replace
    files: [config.yaml]
# The cases that fill the node's two CPUs count on these requests.
patches:
  - target: { kind: DaemonSet }
    patch: '[{"op": "replace", "path": "/spec/template/spec/containers/0/resources/requests/cpu", "value": "200m"}]'
  - target: { kind: Deployment }
    patch: '[{"op": "remove", "path": "/spec/template/spec/containers/0/resources/requests/cpu"}]'
