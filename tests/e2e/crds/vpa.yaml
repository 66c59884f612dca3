# The fields of a VerticalPodAutoscaler that the agent reads, with the names and types of the real one.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: verticalpodautoscalers.autoscaling.k8s.io
  annotations:
    api-approved.kubernetes.io: unapproved, for tests only
spec:
  group: autoscaling.k8s.io
  names: { kind: VerticalPodAutoscaler, plural: verticalpodautoscalers, shortNames: [vpa] }
  scope: Namespaced
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [targetRef]
              properties:
                targetRef:
                  type: object
                  required: [kind, name]
                  properties:
                    apiVersion: { type: string }
                    kind: { type: string }
                    name: { type: string }
                updatePolicy:
                  type: object
                  properties:
                    updateMode: { type: string, enum: ["Off", Initial, Recreate, InPlaceOrRecreate, InPlace, Auto] }
                resourcePolicy:
                  type: object
                  properties:
                    containerPolicies:
                      type: array
                      items:
                        type: object
                        properties:
                          containerName: { type: string }
                          mode: { type: string, enum: [Auto, "Off"] }
                          minAllowed: &quantities
                            type: object
                            additionalProperties: { x-kubernetes-int-or-string: true }
                          maxAllowed: *quantities
                          controlledResources: { type: array, items: { type: string } }
                          controlledValues: { type: string, enum: [RequestsAndLimits, RequestsOnly] }
            status:
              type: object
              properties:
                recommendation:
                  type: object
                  properties:
                    containerRecommendations:
                      type: array
                      items:
                        type: object
                        required: [target]
                        properties:
                          containerName: { type: string }
                          target: *quantities
                          lowerBound: *quantities
                          upperBound: *quantities
