# deploy/openshift is a link to this directory, because kustomize refuses an overlay that lies inside its base.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../deploy
  - scc.yaml
patches:
  - path: daemonset.yaml
  - path: controller.yaml
