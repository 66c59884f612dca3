# As much of Kueue's Workload as the agent writes and reads.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workloads.kueue.x-k8s.io
spec:
  group: kueue.x-k8s.io
  names: { kind: Workload, plural: workloads }
  scope: Namespaced
  versions:
    - name: v1beta2
      served: true
      storage: true
      subresources: { status: {} }
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [podSets]
              properties:
                queueName: { type: string }
                priority: { type: integer }
                priorityClassRef: { type: object, x-kubernetes-preserve-unknown-fields: true }
                active: { type: boolean, default: true }
                podSets:
                  type: array
                  minItems: 1
                  items:
                    type: object
                    required: [name, count, template]
                    properties:
                      name: { type: string }
                      count: { type: integer }
                      template: { type: object, x-kubernetes-preserve-unknown-fields: true }
            status:
              type: object
              properties:
                admission: { type: object, x-kubernetes-preserve-unknown-fields: true }
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status, reason, message, lastTransitionTime]
                    properties:
                      type: { type: string }
                      status: { type: string }
                      reason: { type: string }
                      message: { type: string }
                      lastTransitionTime: { type: string, format: date-time }
