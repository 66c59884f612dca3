# Generated from src/model/policy. To update it, run: UPDATE_CRDS=1 cargo test crds
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: resizepolicies.policy.resize-agent
spec:
  group: policy.resize-agent
  names:
    kind: ResizePolicy
    plural: resizepolicies
    shortNames:
    - rp
    singular: resizepolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.pods
      name: Pods
      type: integer
    - jsonPath: .status.overlap
      name: Overlap
      type: string
    - jsonPath: .status.conditions[?(@.type=="Valid")].status
      name: Valid
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A ResizePolicy switches on resize-agent's rescue, guard and start-up boost for
          Pods in its namespace.
        properties:
          spec:
            description: >-
              Which Pods the policy governs, and what the agent does for them. Every field is
              optional. Block by block, a Pod's own annotation beats a ResizePolicy, which
              beats a ClusterResizePolicy. Among policies of one kind the oldest wins.
            properties:
              boost:
                description: >-
                  Raises a container's CPU limit while it starts, or starts again, until it is
                  ready. An empty block switches the boost off.
                nullable: true
                properties:
                  cpu:
                    description: "The CPU limit during the start: a quantity such as 2 or 500m, or a factor of the container's own limit such as 4x. In a Guaranteed Pod the request rises too, as far as the node has free room."
                    minimum: 1.0
                    nullable: true
                    pattern: >-
                      $ a quantity such as 2 or 500m, or a factor from 1x to 1000x
                      |^(([1-9][0-9]{0,5}(\.[0-9]{1,3})?|0?\.0{0,2}[1-9][0-9]{0,2})m?|([1-9][0-9]{0,2}(\.[0-9]{1,3})?|1000)x)$
                    x-kubernetes-int-or-string: true
                  timeout:
                    description: >-
                      How long a container that is not ready keeps the boost, from 1s to 1h. The
                      default is 2m.
                    maxLength: 16
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration from 1s to 1h, such as 90s or 2m
                      rule: >-
                        self.matches('^([0-9]{1,4}[smh])+$') && duration(self) >= duration('1s') &&
                        duration(self) <= duration('1h')
                type: object
                x-kubernetes-validations:
                - fieldPath: .cpu
                  message: a boost with a timeout needs cpu
                  rule: has(self.cpu) || !has(self.timeout)
              containers:
                description: >-
                  Exceptions for the containers of these names. A block here replaces the whole
                  block above.
                items:
                  properties:
                    boost:
                      description: >-
                        Raises a container's CPU limit while it starts, or starts again, until it is
                        ready. An empty block switches the boost off.
                      nullable: true
                      properties:
                        cpu:
                          description: "The CPU limit during the start: a quantity such as 2 or 500m, or a factor of the container's own limit such as 4x. In a Guaranteed Pod the request rises too, as far as the node has free room."
                          minimum: 1.0
                          nullable: true
                          pattern: >-
                            $ a quantity such as 2 or 500m, or a factor from 1x to 1000x
                            |^(([1-9][0-9]{0,5}(\.[0-9]{1,3})?|0?\.0{0,2}[1-9][0-9]{0,2})m?|([1-9][0-9]{0,2}(\.[0-9]{1,3})?|1000)x)$
                          x-kubernetes-int-or-string: true
                        timeout:
                          description: >-
                            How long a container that is not ready keeps the boost, from 1s to 1h. The
                            default is 2m.
                          maxLength: 16
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration from 1s to 1h, such as 90s or 2m
                            rule: >-
                              self.matches('^([0-9]{1,4}[smh])+$') && duration(self) >= duration('1s') &&
                              duration(self) <= duration('1h')
                      type: object
                      x-kubernetes-validations:
                      - fieldPath: .cpu
                        message: a boost with a timeout needs cpu
                        rule: has(self.cpu) || !has(self.timeout)
                    name:
                      description: >-
                        The name of a container or a sidecar, or "Pod" for the Pod's own size. A Pod
                        that has none of this name is not affected.
                      maxLength: 63
                      type: string
                      x-kubernetes-validations:
                      - message: >-
                          must be one container's name; the blocks directly under spec are for every
                          container
                        rule: self.matches('^(Pod|[a-z0-9]([-a-z0-9]*[a-z0-9])?)$')
                    rescue:
                      description: >-
                        Raises a container's limits before it is OOM-killed, or when it is throttled,
                        and lowers them again after a quiet time. An empty block switches rescue off.
                      nullable: true
                      properties:
                        max:
                          description: >-
                            The ceilings for the limits. In a container with no memory limit, the memory
                            request follows the heap up to its ceiling. A resource that is left out is not
                            rescued.
                          properties:
                            cpu:
                              description: >-
                                Either a quantity such as 2 or 500m, or a factor of the container's own, such
                                as 4x.
                              minimum: 1.0
                              nullable: true
                              pattern: >-
                                $ a quantity such as 2 or 500m, or a factor from 1x to 1000x
                                |^(([1-9][0-9]{0,5}(\.[0-9]{1,3})?|0?\.0{0,2}[1-9][0-9]{0,2})m?|([1-9][0-9]{0,2}(\.[0-9]{1,3})?|1000)x)$
                              x-kubernetes-int-or-string: true
                            memory:
                              description: >-
                                Either a quantity of at least 1Mi, such as 512Mi or 4Gi, or a factor of the
                                container's own, such as 4x.
                              minimum: 1048576.0
                              nullable: true
                              pattern: >-
                                $ a quantity of at least 1Mi, such as 512Mi or 4Gi, or a factor from 1x to
                                1000x
                                |^([1-9][0-9]{0,5}(\.[0-9]{1,3})?([MGT]i|[GT])|0?\.0?[1-9][0-9]{0,2}[GT]i?|[1-9][0-9]{1,5}M|[1-9][0-9]{4,8}(Ki|k)|[1-9][0-9]{7,14}|([1-9][0-9]{0,2}(\.[0-9]{1,3})?|1000)x)$
                              x-kubernetes-int-or-string: true
                          type: object
                      type: object
                    rightSize:
                      description: >-
                        Finds the requests that fit a container's use. Without this block, or with an
                        empty one, the agent gives advice and changes nothing.
                      nullable: true
                      properties:
                        guaranteed:
                          description: >-
                            Whether the memory of a Guaranteed Pod, and so its limit, may be lowered. That
                            also takes a memory ceiling for rescue, and the node's reserve. The default is
                            false.
                          nullable: true
                          type: boolean
                        headroom:
                          description: What is added to the forecast. The default is 2% of CPU and 3% of memory.
                          properties:
                            cpu:
                              description: A percentage, such as 3%.
                              pattern: $ a percentage from 0% to 100%, such as 3% |^([0-9]{1,2}(\.[0-9])?|100)%$
                              type: string
                            memory:
                              description: A percentage, such as 3%.
                              pattern: $ a percentage from 0% to 100%, such as 3% |^([0-9]{1,2}(\.[0-9])?|100)%$
                              type: string
                          type: object
                        horizon:
                          description: >-
                            How far back a peak counts, from 1h to 7d. The default is 3d. With 1h the
                            requests follow the use closely, and keep no room for a daily peak.
                          maxLength: 16
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration from 1h to 7d, such as 24h or 3d
                            rule: >-
                              self.matches('^[1-7]d$') || (self.matches('^([0-9]{1,4}[smh])+$') &&
                              duration(self) >= duration('1h') && duration(self) <= duration('168h'))
                        learn:
                          description: >-
                            How long a container is watched before a request is first lowered, from 10s to
                            168h. The default is 2h.
                          maxLength: 16
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration from 10s to 168h, such as 30m or 24h
                            rule: >-
                              self.matches('^([0-9]{1,4}[smh])+$') && duration(self) >= duration('10s') &&
                              duration(self) <= duration('168h')
                        max:
                          description: >-
                            The highest requests, and the highest limits to make room for them. A factor is
                            of the container's own limit, or of its request if it has no limit. The default
                            is twice its limit, or its rescue's ceiling if that is higher.
                          properties:
                            cpu:
                              description: >-
                                Either a quantity such as 2 or 500m, or a factor of the container's own, such
                                as 4x.
                              minimum: 1.0
                              nullable: true
                              pattern: >-
                                $ a quantity such as 2 or 500m, or a factor from 1x to 1000x
                                |^(([1-9][0-9]{0,5}(\.[0-9]{1,3})?|0?\.0{0,2}[1-9][0-9]{0,2})m?|([1-9][0-9]{0,2}(\.[0-9]{1,3})?|1000)x)$
                              x-kubernetes-int-or-string: true
                            memory:
                              description: >-
                                Either a quantity of at least 1Mi, such as 512Mi or 4Gi, or a factor of the
                                container's own, such as 4x.
                              minimum: 1048576.0
                              nullable: true
                              pattern: >-
                                $ a quantity of at least 1Mi, such as 512Mi or 4Gi, or a factor from 1x to
                                1000x
                                |^([1-9][0-9]{0,5}(\.[0-9]{1,3})?([MGT]i|[GT])|0?\.0?[1-9][0-9]{0,2}[GT]i?|[1-9][0-9]{1,5}M|[1-9][0-9]{4,8}(Ki|k)|[1-9][0-9]{7,14}|([1-9][0-9]{0,2}(\.[0-9]{1,3})?|1000)x)$
                              x-kubernetes-int-or-string: true
                          type: object
                        min:
                          description: >-
                            The lowest requests. The default is 10m and 32Mi, or the container's own
                            request if that is lower.
                          properties:
                            cpu:
                              description: >-
                                Either a quantity such as 2 or 500m, or a factor of the container's own, such
                                as 0.25x.
                              minimum: 1.0
                              nullable: true
                              pattern: >-
                                $ a quantity such as 2 or 500m, or a factor above 0x and at most 1x
                                |^(([1-9][0-9]{0,5}(\.[0-9]{1,3})?|0?\.0{0,2}[1-9][0-9]{0,2})m?|(0?\.0{0,2}[1-9][0-9]{0,2}|1(\.0)?)x)$
                              x-kubernetes-int-or-string: true
                            memory:
                              description: >-
                                Either a quantity of at least 1Mi, such as 512Mi or 4Gi, or a factor of the
                                container's own, such as 0.25x.
                              minimum: 1048576.0
                              nullable: true
                              pattern: >-
                                $ a quantity of at least 1Mi, such as 512Mi or 4Gi, or a factor above 0x and at
                                most 1x
                                |^([1-9][0-9]{0,5}(\.[0-9]{1,3})?([MGT]i|[GT])|0?\.0?[1-9][0-9]{0,2}[GT]i?|[1-9][0-9]{1,5}M|[1-9][0-9]{4,8}(Ki|k)|[1-9][0-9]{7,14}|(0?\.0{0,2}[1-9][0-9]{0,2}|1(\.0)?)x)$
                              x-kubernetes-int-or-string: true
                          type: object
                        mode:
                          description: >-
                            Recommend, which is the default, publishes advice for `kubectl resize top`.
                            Apply also resizes the container in place. Never does neither.
                          enum:
                          - Recommend
                          - Apply
                          - Never
                          type: string
                        move:
                          description: >-
                            WhenNeeded, which is the default, lets the controller evict the Pod from a node
                            that has too little room. With Never it stays, and its requests cover its own
                            peak.
                          enum:
                          - WhenNeeded
                          - Never
                          type: string
                        resources:
                          description: The resources to size. The default is both.
                          items:
                            enum:
                            - cpu
                            - memory
                            type: string
                          minItems: 1
                          type: array
                          x-kubernetes-list-type: set
                        underHPA:
                          description: >-
                            Whether a request that an HPA divides by may be lowered while the workload is
                            at minReplicas. With false it stays at its baseline. The default is true.
                          nullable: true
                          type: boolean
                      type: object
                    runtime:
                      description: >-
                        What the agent may ask of a container's language runtime. An empty block allows
                        nothing.
                      nullable: true
                      properties:
                        trim:
                          description: >-
                            Whether a JVM with the G1 or the Serial collector is asked to give back the
                            heap that it does not need. Each time, that pauses it for a full collection. The
                            default is false.
                          type: boolean
                      type: object
                    yield:
                      description: >-
                        Lets the agent shrink a container to make room for a Pod of higher priority,
                        where its config allows preemption. An empty block withholds that consent.
                      nullable: true
                      properties:
                        min:
                          description: The lowest requests. A container is never shrunk under what it uses.
                          properties:
                            cpu:
                              description: >-
                                Either a quantity such as 2 or 500m, or a factor of the container's own, such
                                as 0.25x.
                              minimum: 1.0
                              nullable: true
                              pattern: >-
                                $ a quantity such as 2 or 500m, or a factor above 0x and at most 1x
                                |^(([1-9][0-9]{0,5}(\.[0-9]{1,3})?|0?\.0{0,2}[1-9][0-9]{0,2})m?|(0?\.0{0,2}[1-9][0-9]{0,2}|1(\.0)?)x)$
                              x-kubernetes-int-or-string: true
                            memory:
                              description: >-
                                Either a quantity of at least 1Mi, such as 512Mi or 4Gi, or a factor of the
                                container's own, such as 0.25x.
                              minimum: 1048576.0
                              nullable: true
                              pattern: >-
                                $ a quantity of at least 1Mi, such as 512Mi or 4Gi, or a factor above 0x and at
                                most 1x
                                |^([1-9][0-9]{0,5}(\.[0-9]{1,3})?([MGT]i|[GT])|0?\.0?[1-9][0-9]{0,2}[GT]i?|[1-9][0-9]{1,5}M|[1-9][0-9]{4,8}(Ki|k)|[1-9][0-9]{7,14}|(0?\.0{0,2}[1-9][0-9]{0,2}|1(\.0)?)x)$
                              x-kubernetes-int-or-string: true
                          type: object
                      type: object
                  required:
                  - name
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              controllers:
                description: >-
                  Further kinds of controller whose Pods may be boosted and right-sized. Some
                  operators replace a Pod that is resized, so their Pods get only advice and memory
                  rescue until they are named here.
                items:
                  description: The kind of a Pod's own controller, as its `metadata.ownerReferences` names it.
                  properties:
                    group:
                      description: >-
                        The API group, which is the apiVersion without its version, such as
                        core.strimzi.io.
                      maxLength: 253
                      pattern: ^([a-z0-9]([-.a-z0-9]*[a-z0-9])?)?$
                      type: string
                    kind:
                      description: The kind, such as StrimziPodSet.
                      maxLength: 63
                      pattern: ^[A-Z][A-Za-z0-9]*$
                      type: string
                  required:
                  - group
                  - kind
                  type: object
                maxItems: 32
                type: array
              guard:
                description: >-
                  Whether the API server refuses to lower a memory limit under the container's
                  recent peak.
                nullable: true
                type: boolean
              rescue:
                description: >-
                  Raises a container's limits before it is OOM-killed, or when it is throttled,
                  and lowers them again after a quiet time. An empty block switches rescue off.
                nullable: true
                properties:
                  max:
                    description: >-
                      The ceilings for the limits. In a container with no memory limit, the memory
                      request follows the heap up to its ceiling. A resource that is left out is not
                      rescued.
                    properties:
                      cpu:
                        description: >-
                          Either a quantity such as 2 or 500m, or a factor of the container's own, such
                          as 4x.
                        minimum: 1.0
                        nullable: true
                        pattern: >-
                          $ a quantity such as 2 or 500m, or a factor from 1x to 1000x
                          |^(([1-9][0-9]{0,5}(\.[0-9]{1,3})?|0?\.0{0,2}[1-9][0-9]{0,2})m?|([1-9][0-9]{0,2}(\.[0-9]{1,3})?|1000)x)$
                        x-kubernetes-int-or-string: true
                      memory:
                        description: >-
                          Either a quantity of at least 1Mi, such as 512Mi or 4Gi, or a factor of the
                          container's own, such as 4x.
                        minimum: 1048576.0
                        nullable: true
                        pattern: >-
                          $ a quantity of at least 1Mi, such as 512Mi or 4Gi, or a factor from 1x to
                          1000x
                          |^([1-9][0-9]{0,5}(\.[0-9]{1,3})?([MGT]i|[GT])|0?\.0?[1-9][0-9]{0,2}[GT]i?|[1-9][0-9]{1,5}M|[1-9][0-9]{4,8}(Ki|k)|[1-9][0-9]{7,14}|([1-9][0-9]{0,2}(\.[0-9]{1,3})?|1000)x)$
                        x-kubernetes-int-or-string: true
                    type: object
                type: object
              rightSize:
                description: >-
                  Finds the requests that fit a container's use. Without this block, or with an
                  empty one, the agent gives advice and changes nothing.
                nullable: true
                properties:
                  guaranteed:
                    description: >-
                      Whether the memory of a Guaranteed Pod, and so its limit, may be lowered. That
                      also takes a memory ceiling for rescue, and the node's reserve. The default is
                      false.
                    nullable: true
                    type: boolean
                  headroom:
                    description: What is added to the forecast. The default is 2% of CPU and 3% of memory.
                    properties:
                      cpu:
                        description: A percentage, such as 3%.
                        pattern: $ a percentage from 0% to 100%, such as 3% |^([0-9]{1,2}(\.[0-9])?|100)%$
                        type: string
                      memory:
                        description: A percentage, such as 3%.
                        pattern: $ a percentage from 0% to 100%, such as 3% |^([0-9]{1,2}(\.[0-9])?|100)%$
                        type: string
                    type: object
                  horizon:
                    description: >-
                      How far back a peak counts, from 1h to 7d. The default is 3d. With 1h the
                      requests follow the use closely, and keep no room for a daily peak.
                    maxLength: 16
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration from 1h to 7d, such as 24h or 3d
                      rule: >-
                        self.matches('^[1-7]d$') || (self.matches('^([0-9]{1,4}[smh])+$') &&
                        duration(self) >= duration('1h') && duration(self) <= duration('168h'))
                  learn:
                    description: >-
                      How long a container is watched before a request is first lowered, from 10s to
                      168h. The default is 2h.
                    maxLength: 16
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration from 10s to 168h, such as 30m or 24h
                      rule: >-
                        self.matches('^([0-9]{1,4}[smh])+$') && duration(self) >= duration('10s') &&
                        duration(self) <= duration('168h')
                  max:
                    description: >-
                      The highest requests, and the highest limits to make room for them. A factor is
                      of the container's own limit, or of its request if it has no limit. The default
                      is twice its limit, or its rescue's ceiling if that is higher.
                    properties:
                      cpu:
                        description: >-
                          Either a quantity such as 2 or 500m, or a factor of the container's own, such
                          as 4x.
                        minimum: 1.0
                        nullable: true
                        pattern: >-
                          $ a quantity such as 2 or 500m, or a factor from 1x to 1000x
                          |^(([1-9][0-9]{0,5}(\.[0-9]{1,3})?|0?\.0{0,2}[1-9][0-9]{0,2})m?|([1-9][0-9]{0,2}(\.[0-9]{1,3})?|1000)x)$
                        x-kubernetes-int-or-string: true
                      memory:
                        description: >-
                          Either a quantity of at least 1Mi, such as 512Mi or 4Gi, or a factor of the
                          container's own, such as 4x.
                        minimum: 1048576.0
                        nullable: true
                        pattern: >-
                          $ a quantity of at least 1Mi, such as 512Mi or 4Gi, or a factor from 1x to
                          1000x
                          |^([1-9][0-9]{0,5}(\.[0-9]{1,3})?([MGT]i|[GT])|0?\.0?[1-9][0-9]{0,2}[GT]i?|[1-9][0-9]{1,5}M|[1-9][0-9]{4,8}(Ki|k)|[1-9][0-9]{7,14}|([1-9][0-9]{0,2}(\.[0-9]{1,3})?|1000)x)$
                        x-kubernetes-int-or-string: true
                    type: object
                  min:
                    description: >-
                      The lowest requests. The default is 10m and 32Mi, or the container's own
                      request if that is lower.
                    properties:
                      cpu:
                        description: >-
                          Either a quantity such as 2 or 500m, or a factor of the container's own, such
                          as 0.25x.
                        minimum: 1.0
                        nullable: true
                        pattern: >-
                          $ a quantity such as 2 or 500m, or a factor above 0x and at most 1x
                          |^(([1-9][0-9]{0,5}(\.[0-9]{1,3})?|0?\.0{0,2}[1-9][0-9]{0,2})m?|(0?\.0{0,2}[1-9][0-9]{0,2}|1(\.0)?)x)$
                        x-kubernetes-int-or-string: true
                      memory:
                        description: >-
                          Either a quantity of at least 1Mi, such as 512Mi or 4Gi, or a factor of the
                          container's own, such as 0.25x.
                        minimum: 1048576.0
                        nullable: true
                        pattern: >-
                          $ a quantity of at least 1Mi, such as 512Mi or 4Gi, or a factor above 0x and at
                          most 1x
                          |^([1-9][0-9]{0,5}(\.[0-9]{1,3})?([MGT]i|[GT])|0?\.0?[1-9][0-9]{0,2}[GT]i?|[1-9][0-9]{1,5}M|[1-9][0-9]{4,8}(Ki|k)|[1-9][0-9]{7,14}|(0?\.0{0,2}[1-9][0-9]{0,2}|1(\.0)?)x)$
                        x-kubernetes-int-or-string: true
                    type: object
                  mode:
                    description: >-
                      Recommend, which is the default, publishes advice for `kubectl resize top`.
                      Apply also resizes the container in place. Never does neither.
                    enum:
                    - Recommend
                    - Apply
                    - Never
                    type: string
                  move:
                    description: >-
                      WhenNeeded, which is the default, lets the controller evict the Pod from a node
                      that has too little room. With Never it stays, and its requests cover its own
                      peak.
                    enum:
                    - WhenNeeded
                    - Never
                    type: string
                  resources:
                    description: The resources to size. The default is both.
                    items:
                      enum:
                      - cpu
                      - memory
                      type: string
                    minItems: 1
                    type: array
                    x-kubernetes-list-type: set
                  underHPA:
                    description: >-
                      Whether a request that an HPA divides by may be lowered while the workload is
                      at minReplicas. With false it stays at its baseline. The default is true.
                    nullable: true
                    type: boolean
                type: object
              runtime:
                description: >-
                  What the agent may ask of a container's language runtime. An empty block allows
                  nothing.
                nullable: true
                properties:
                  trim:
                    description: >-
                      Whether a JVM with the G1 or the Serial collector is asked to give back the
                      heap that it does not need. Each time, that pauses it for a full collection. The
                      default is false.
                    type: boolean
                type: object
              selector:
                description: Selects Pods by their labels. Without it, the policy governs every Pod.
                properties:
                  matchExpressions:
                    description: Requirements that must all hold.
                    items:
                      properties:
                        key:
                          description: The label's key.
                          type: string
                        operator:
                          description: How the label must relate to the values.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: The values for In and NotIn.
                          items:
                            type: string
                          maxItems: 256
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - fieldPath: .values
                        message: In and NotIn need values, and Exists and DoesNotExist take none
                        rule: >-
                          (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) >
                          0)
                    maxItems: 32
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Labels that must all be there, with these values.
                    maxProperties: 32
                    type: object
                type: object
              yield:
                description: >-
                  Lets the agent shrink a container to make room for a Pod of higher priority,
                  where its config allows preemption. An empty block withholds that consent.
                nullable: true
                properties:
                  min:
                    description: The lowest requests. A container is never shrunk under what it uses.
                    properties:
                      cpu:
                        description: >-
                          Either a quantity such as 2 or 500m, or a factor of the container's own, such
                          as 0.25x.
                        minimum: 1.0
                        nullable: true
                        pattern: >-
                          $ a quantity such as 2 or 500m, or a factor above 0x and at most 1x
                          |^(([1-9][0-9]{0,5}(\.[0-9]{1,3})?|0?\.0{0,2}[1-9][0-9]{0,2})m?|(0?\.0{0,2}[1-9][0-9]{0,2}|1(\.0)?)x)$
                        x-kubernetes-int-or-string: true
                      memory:
                        description: >-
                          Either a quantity of at least 1Mi, such as 512Mi or 4Gi, or a factor of the
                          container's own, such as 0.25x.
                        minimum: 1048576.0
                        nullable: true
                        pattern: >-
                          $ a quantity of at least 1Mi, such as 512Mi or 4Gi, or a factor above 0x and at
                          most 1x
                          |^([1-9][0-9]{0,5}(\.[0-9]{1,3})?([MGT]i|[GT])|0?\.0?[1-9][0-9]{0,2}[GT]i?|[1-9][0-9]{1,5}M|[1-9][0-9]{4,8}(Ki|k)|[1-9][0-9]{7,14}|(0?\.0{0,2}[1-9][0-9]{0,2}|1(\.0)?)x)$
                        x-kubernetes-int-or-string: true
                    type: object
                type: object
            type: object
          status:
            description: What the controller has found. It is empty while no controller runs.
            nullable: true
            properties:
              conditions:
                description: >-
                  The condition Valid is false if the spec has a mistake. A policy that cannot be
                  read governs nothing.
                items:
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: What is wrong with the spec.
                      type: string
                    reason:
                      description: Accepted, Unreadable or Contradictory.
                      type: string
                    status:
                      description: True or False.
                      type: string
                    type:
                      description: The only type is Valid.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              observedGeneration:
                description: The generation of the spec that this status is about.
                format: int64
                type: integer
              overlap:
                description: The two lists of overlaps, in a few words.
                type: string
              overriddenBy:
                description: >-
                  What beats a block of this policy on some of its Pods. It lists the largest
                  overlaps only.
                items:
                  properties:
                    blocks:
                      description: The blocks that both set.
                      items:
                        description: The part of a policy that wins or loses as a whole.
                        enum:
                        - guard
                        - rescue
                        - boost
                        - rightSize
                        - yield
                        - runtime
                        type: string
                      type: array
                    name:
                      description: The other policy's kind and name, or the annotation that some Pods have.
                      type: string
                    namespace:
                      description: The namespace of a ResizePolicy.
                      nullable: true
                      type: string
                    pods:
                      description: How many Pods both apply to.
                      format: int64
                      type: integer
                  required:
                  - blocks
                  - name
                  - pods
                  type: object
                type: array
              overrides:
                description: >-
                  The policies that lose a block to this one on some of its Pods. It lists the
                  largest overlaps only.
                items:
                  properties:
                    blocks:
                      description: The blocks that both set.
                      items:
                        description: The part of a policy that wins or loses as a whole.
                        enum:
                        - guard
                        - rescue
                        - boost
                        - rightSize
                        - yield
                        - runtime
                        type: string
                      type: array
                    name:
                      description: The other policy's kind and name, or the annotation that some Pods have.
                      type: string
                    namespace:
                      description: The namespace of a ResizePolicy.
                      nullable: true
                      type: string
                    pods:
                      description: How many Pods both apply to.
                      format: int64
                      type: integer
                  required:
                  - blocks
                  - name
                  - pods
                  type: object
                type: array
              pods:
                description: >-
                  How many Pods the policy governs. Pods that have ended, and those that the
                  agent ignores, do not count.
                format: int64
                type: integer
            required:
            - conditions
            - observedGeneration
            - overlap
            - overriddenBy
            - overrides
            - pods
            type: object
        required:
        - spec
        title: ResizePolicy
        type: object
    served: true
    storage: true
    subresources:
      status: {}
