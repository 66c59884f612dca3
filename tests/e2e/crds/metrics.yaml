# The resource that an HPA reads its figures from. The lab serves it as a custom resource, so it needs no aggregated API.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: pods.metrics.k8s.io
  annotations: { api-approved.kubernetes.io: "unapproved, only for tests" }
spec:
  group: metrics.k8s.io
  names: { kind: PodMetrics, plural: pods }
  scope: Namespaced
  versions:
    - name: v1beta1
      served: true
      storage: true
      schema:
        openAPIV3Schema: { type: object, x-kubernetes-preserve-unknown-fields: true }
