# Generated from src/model/policy. To update it, run: UPDATE_CRDS=1 cargo test crds
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: resizepauses.policy.resize-agent
spec:
  group: policy.resize-agent
  names:
    kind: ResizePause
    plural: resizepauses
    singular: resizepause
  scope: Cluster
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          The cluster's one ResizePause says where resize-agent's automatic resizes are
          paused, by whom and why.
        properties:
          spec:
            description: >-
              Where automatic resizes are paused. `kubectl resize pause` and `resume` write
              it.
            properties:
              namespaces:
                additionalProperties:
                  properties:
                    by:
                      description: The name of the user who wrote it, which the API server checks.
                      maxLength: 512
                      type: string
                    level:
                      description: >-
                        Sizing stops every automatic resize but a memory rescue, and All stops that
                        too. With Uninstall, the agents and the controller do nothing at all.
                      enum:
                      - Sizing
                      - All
                      - Uninstall
                      type: string
                    reason:
                      default: ""
                      description: Why.
                      maxLength: 300
                      type: string
                    since:
                      default: ""
                      description: When it began.
                      maxLength: 64
                      type: string
                  required:
                  - by
                  - level
                  type: object
                default: {}
                description: >-
                  By the name of a namespace, or * for all of them. Where both apply, the higher
                  level counts.
                maxProperties: 1000
                type: object
            type: object
        required:
        - spec
        title: ResizePause
        type: object
        x-kubernetes-validations:
        - message: metadata.name must be cluster
          rule: self.metadata.name == 'cluster'
    served: true
    storage: true
