# An operator's kind, which stands above a Deployment or a Job.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: stacks.lab.example.com
spec:
  group: lab.example.com
  names: { kind: Stack, plural: stacks }
  scope: Namespaced
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema: { type: object }
