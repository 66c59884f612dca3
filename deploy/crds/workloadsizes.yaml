# Generated from src/model/policy. To update it, run: UPDATE_CRDS=1 cargo test crds
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workloadsizes.policy.resize-agent
spec:
  group: policy.resize-agent
  names:
    kind: WorkloadSize
    plural: workloadsizes
    shortNames:
    - wsize
    singular: workloadsize
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.state
      name: State
      type: string
    - jsonPath: .status.summary.cpu
      name: CPU
      type: string
    - jsonPath: .status.summary.memory
      name: Memory
      type: string
    - jsonPath: .status.summary.advice
      name: Advice
      type: string
    - jsonPath: .status.summary.peak
      name: Peak
      type: string
    - jsonPath: .status.summary.kills
      name: Kills
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A WorkloadSize holds the kept and learned sizes of one workload, which its new
          Pods get.
        properties:
          spec:
            description: >-
              The workload, and the sizes that its Pods are to keep. They lapse when the
              resources in its template change.
            properties:
              containers:
                description: >-
                  The kept sizes. Running Pods are resized to them once, and new Pods start with
                  them.
                items:
                  properties:
                    forTemplate:
                      description: >-
                        Requests and limits that the container has in the template that this size is
                        for. The size then waits for that template. Without them, it is for the template of
                        the newest Pod.
                      properties:
                        limits:
                          properties:
                            cpu:
                              nullable: true
                              x-kubernetes-int-or-string: true
                            memory:
                              nullable: true
                              x-kubernetes-int-or-string: true
                          type: object
                        requests:
                          properties:
                            cpu:
                              nullable: true
                              x-kubernetes-int-or-string: true
                            memory:
                              nullable: true
                              x-kubernetes-int-or-string: true
                          type: object
                      type: object
                    keptAt:
                      description: Any text, such as a time. Change it to keep a size again after it has lapsed.
                      maxLength: 64
                      nullable: true
                      type: string
                    limits:
                      description: The limits to keep. One that is left out stays the template's.
                      properties:
                        cpu:
                          description: It is a quantity such as 2 or 500m.
                          minimum: 1.0
                          nullable: true
                          pattern: >-
                            $ a quantity such as 2 or 500m
                            |^(([1-9][0-9]{0,5}(\.[0-9]{1,3})?|0?\.0{0,2}[1-9][0-9]{0,2})m?)$
                          x-kubernetes-int-or-string: true
                        memory:
                          description: It is a quantity of at least 1Mi, such as 512Mi or 4Gi.
                          minimum: 1048576.0
                          nullable: true
                          pattern: >-
                            $ a quantity of at least 1Mi, such as 512Mi or 4Gi
                            |^([1-9][0-9]{0,5}(\.[0-9]{1,3})?([MGT]i|[GT])|0?\.0?[1-9][0-9]{0,2}[GT]i?|[1-9][0-9]{1,5}M|[1-9][0-9]{4,8}(Ki|k)|[1-9][0-9]{7,14})$
                          x-kubernetes-int-or-string: true
                      type: object
                    name:
                      description: The name of a container or a sidecar, which may be an injected one.
                      maxLength: 63
                      type: string
                    requests:
                      description: The requests to keep. One that is left out stays the template's.
                      properties:
                        cpu:
                          description: It is a quantity such as 2 or 500m.
                          minimum: 1.0
                          nullable: true
                          pattern: >-
                            $ a quantity such as 2 or 500m
                            |^(([1-9][0-9]{0,5}(\.[0-9]{1,3})?|0?\.0{0,2}[1-9][0-9]{0,2})m?)$
                          x-kubernetes-int-or-string: true
                        memory:
                          description: It is a quantity of at least 1Mi, such as 512Mi or 4Gi.
                          minimum: 1048576.0
                          nullable: true
                          pattern: >-
                            $ a quantity of at least 1Mi, such as 512Mi or 4Gi
                            |^([1-9][0-9]{0,5}(\.[0-9]{1,3})?([MGT]i|[GT])|0?\.0?[1-9][0-9]{0,2}[GT]i?|[1-9][0-9]{1,5}M|[1-9][0-9]{4,8}(Ki|k)|[1-9][0-9]{7,14})$
                          x-kubernetes-int-or-string: true
                      type: object
                  required:
                  - name
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              workload:
                description: >-
                  The Pods' controller. For a ReplicaSet's Pods it is the Deployment, and for
                  those of a CronJob's Job the CronJob.
                properties:
                  kind:
                    description: Such as Deployment, StatefulSet, DaemonSet, CronJob, or an operator's own kind.
                    maxLength: 63
                    pattern: ^[A-Z][A-Za-z0-9]*$
                    type: string
                  name:
                    description: Its name, in the same namespace.
                    maxLength: 253
                    type: string
                required:
                - kind
                - name
                type: object
            required:
            - workload
            type: object
          status:
            description: >-
              What the controller has found, and what new Pods get. Only the controller
              writes it.
            nullable: true
            properties:
              containers:
                description: What is known about each container.
                items:
                  properties:
                    advice:
                      additionalProperties:
                        type: string
                      description: >-
                        The highest requests that any Pod with this image is advised to have, once one
                        has been watched for `learn`.
                      type: object
                    hours:
                      description: "The highest need in each hour: a version, the first hour, and then millicores/MiB for each hour or - for a gap."
                      type: string
                    image:
                      description: The image in the newest Pod.
                      type: string
                    init:
                      description: It is an init container, and no sidecar.
                      type: boolean
                    kept:
                      description: The size from the spec that is kept on top of this template.
                      properties:
                        forTemplate:
                          properties:
                            limits:
                              additionalProperties:
                                type: string
                              type: object
                            requests:
                              additionalProperties:
                                type: string
                              type: object
                          type: object
                        keptAt:
                          type: string
                        limits:
                          additionalProperties:
                            type: string
                          type: object
                        requests:
                          additionalProperties:
                            type: string
                          type: object
                      type: object
                    kills:
                      description: How many OOM kills have been seen.
                      format: int64
                      type: integer
                    lapsed:
                      description: The size from the spec that was kept on top of an earlier template.
                      properties:
                        forTemplate:
                          properties:
                            limits:
                              additionalProperties:
                                type: string
                              type: object
                            requests:
                              additionalProperties:
                                type: string
                              type: object
                          type: object
                        keptAt:
                          type: string
                        limits:
                          additionalProperties:
                            type: string
                          type: object
                        requests:
                          additionalProperties:
                            type: string
                          type: object
                      type: object
                    lastKillAt:
                      description: The time of the last one.
                      nullable: true
                      type: string
                    members:
                      description: What each member of a StatefulSet has shown by itself.
                      items:
                        properties:
                          advice:
                            additionalProperties:
                              type: string
                            description: >-
                              The highest requests that any Pod with this image is advised to have, once one
                              has been watched for `learn`.
                            type: object
                          hours:
                            description: "The highest need in each hour: a version, the first hour, and then millicores/MiB for each hour or - for a gap."
                            type: string
                          pod:
                            description: The Pod's name.
                            type: string
                          share:
                            additionalProperties:
                              type: string
                            description: >-
                              About the lowest requests of the Pods that share their nodes' forecasts. New
                              Pods get these in place of the advice.
                            type: object
                        required:
                        - pod
                        type: object
                      type: array
                    name:
                      description: The container's name.
                      type: string
                    neededLimit:
                      description: The memory limit that a rescued or killed container has needed.
                      nullable: true
                      type: string
                    peak:
                      additionalProperties:
                        type: string
                      description: The highest need of any Pod.
                      type: object
                    peaksAt:
                      description: >-
                        When a memory peak last rose. A week later, those of the Pods that run take
                        their place.
                      type: string
                    rescues:
                      description: The last memory rescues, the oldest first.
                      items:
                        description: A memory limit was raised, in one step or in several.
                        properties:
                          at:
                            description: The time of the first step.
                            type: string
                          limit:
                            description: The limit until then.
                            type: string
                          prevented:
                            description: The heap has passed that limit, and was not killed afterwards.
                            type: boolean
                        required:
                        - at
                        - limit
                        - prevented
                        type: object
                      type: array
                    share:
                      additionalProperties:
                        type: string
                      description: >-
                        About the lowest requests of the Pods that share their nodes' forecasts. New
                        Pods get these in place of the advice.
                      type: object
                    sized:
                      description: The resources that the agents right-size.
                      items:
                        type: string
                      type: array
                    startCpu:
                      description: The most CPU that any start has needed, if one was measured.
                      nullable: true
                      type: string
                    startPeak:
                      description: The most memory that any start has taken.
                      type: string
                    template:
                      description: Its size at admission, with any defaults.
                      properties:
                        limits:
                          additionalProperties:
                            type: string
                          type: object
                        requests:
                          additionalProperties:
                            type: string
                          type: object
                      type: object
                    unproven:
                      description: >-
                        The kept size lowers the memory limit, and no Pod is created with it until the
                        running ones have been shrunk.
                      type: boolean
                  required:
                  - image
                  - kills
                  - name
                  - peak
                  - peaksAt
                  - startPeak
                  - template
                  type: object
                type: array
              drains:
                description: >-
                  The last drains of Pods that had just been lowered, and whose replacements were
                  larger.
                nullable: true
                properties:
                  at:
                    description: The time of the last one.
                    type: string
                  count:
                    description: How many there have been in a row.
                    format: int64
                    type: integer
                  until:
                    description: The Pods that were created since then are not lowered before this time.
                    type: string
                required:
                - at
                - count
                - until
                type: object
              history:
                description: >-
                  The last automatic changes of its Pods, the oldest first. `kubectl resize
                  history` shows them.
                items:
                  properties:
                    added:
                      additionalProperties:
                        type: string
                      description: What the Pod's requests rose by, in sum.
                      type: object
                    at:
                      description: When it began.
                      type: string
                    cause:
                      description: Why.
                      type: string
                    freed:
                      additionalProperties:
                        type: string
                      description: What they fell by.
                      type: object
                    pod:
                      description: The Pod's name.
                      type: string
                    source:
                      description: The source of the resize, or Move.
                      type: string
                    what:
                      description: What has changed.
                      type: string
                  required:
                  - at
                  - cause
                  - pod
                  - source
                  - what
                  type: object
                type: array
              hoursDueAt:
                description: New hours are not written before this time, unless they hold a new peak.
                nullable: true
                type: string
              lastMove:
                description: The last time that one of the Pods was moved.
                nullable: true
                properties:
                  at:
                    description: When that was decided.
                    type: string
                  needs:
                    additionalProperties:
                      additionalProperties:
                        type: string
                      type: object
                    description: "By container: the least requests for new Pods, until the replacement has been created."
                    type: object
                  node:
                    description: The node that it left.
                    type: string
                  pod:
                    description: The name of the Pod that was evicted.
                    type: string
                required:
                - at
                - node
                - pod
                type: object
              memberOffers:
                description: For the members of a StatefulSet. A member's own come before the others.
                items:
                  properties:
                    chosen:
                      description: The template's size, with the kept one over it.
                      properties:
                        limits:
                          additionalProperties:
                            type: string
                          type: object
                        requests:
                          additionalProperties:
                            type: string
                          type: object
                      type: object
                    container:
                      description: The container's name.
                      type: string
                    cpuOnceStarted:
                      description: The lower CPU request that it gets on its node, once it has started.
                      nullable: true
                      type: string
                    guaranteed:
                      description: It keeps a Guaranteed Pod Guaranteed.
                      type: boolean
                    image:
                      description: The offer is for this image only.
                      nullable: true
                      type: string
                    pod:
                      description: The offer is for the Pod of this name only.
                      nullable: true
                      type: string
                    record:
                      description: The line for the Pod's annotation resize-agent/template.
                      type: string
                    size:
                      description: The size that the container gets.
                      properties:
                        limits:
                          additionalProperties:
                            type: string
                          type: object
                        requests:
                          additionalProperties:
                            type: string
                          type: object
                      type: object
                    template:
                      description: The offer is for a container of this size only.
                      properties:
                        limits:
                          additionalProperties:
                            type: string
                          type: object
                        requests:
                          additionalProperties:
                            type: string
                          type: object
                      type: object
                  required:
                  - chosen
                  - container
                  - guaranteed
                  - size
                  - template
                  type: object
                type: array
              message:
                description: The state in a sentence.
                type: string
              observedGeneration:
                description: The generation of the spec that this status is about.
                format: int64
                type: integer
              offeredAt:
                description: When the offers last changed.
                type: string
              offers:
                description: A container of a new Pod gets the first of these that fits it.
                items:
                  properties:
                    chosen:
                      description: The template's size, with the kept one over it.
                      properties:
                        limits:
                          additionalProperties:
                            type: string
                          type: object
                        requests:
                          additionalProperties:
                            type: string
                          type: object
                      type: object
                    container:
                      description: The container's name.
                      type: string
                    cpuOnceStarted:
                      description: The lower CPU request that it gets on its node, once it has started.
                      nullable: true
                      type: string
                    guaranteed:
                      description: It keeps a Guaranteed Pod Guaranteed.
                      type: boolean
                    image:
                      description: The offer is for this image only.
                      nullable: true
                      type: string
                    pod:
                      description: The offer is for the Pod of this name only.
                      nullable: true
                      type: string
                    record:
                      description: The line for the Pod's annotation resize-agent/template.
                      type: string
                    size:
                      description: The size that the container gets.
                      properties:
                        limits:
                          additionalProperties:
                            type: string
                          type: object
                        requests:
                          additionalProperties:
                            type: string
                          type: object
                      type: object
                    template:
                      description: The offer is for a container of this size only.
                      properties:
                        limits:
                          additionalProperties:
                            type: string
                          type: object
                        requests:
                          additionalProperties:
                            type: string
                          type: object
                      type: object
                  required:
                  - chosen
                  - container
                  - guaranteed
                  - size
                  - template
                  type: object
                type: array
              podLabels:
                description: The labels of one of the Pods, by which policies are matched while no Pod runs.
                type: string
              podOwner:
                description: The kind of the Pods' own controller.
                type: string
              podOwnerGroup:
                description: Its API group.
                nullable: true
                type: string
              seenAt:
                description: When the Pod was created that first showed the present template.
                type: string
              state:
                description: >-
                  New Pods get a Kept or a Learned size. In every other state they get the
                  template's, and the message says why.
                enum:
                - Waiting
                - Template
                - Kept
                - Learned
                - Lapsed
                - Withdrawn
                - Suspended
                - Paused
                - Invalid
                type: string
              summary:
                description: The sums over the containers, for `kubectl get`.
                properties:
                  advice:
                    description: The requests that would fit every Pod.
                    type: string
                  cpu:
                    description: The template's request and limit and, after an arrow, those of a new Pod.
                    type: string
                  kills:
                    description: How many OOM kills have been seen.
                    format: int64
                    type: integer
                  memory:
                    description: The same for memory.
                    type: string
                  peak:
                    description: The highest need of any Pod.
                    type: string
                required:
                - advice
                - cpu
                - kills
                - memory
                - peak
                type: object
              suspension:
                description: The last time that harm stopped the workload's automatic resizes.
                nullable: true
                properties:
                  active:
                    description: Whether it is still in force.
                    type: boolean
                  count:
                    description: >-
                      How many there have been in a row. Each lasts four times as long as the last,
                      from an hour up to a week.
                    format: int64
                    type: integer
                  symptom:
                    description: "What happened to the Pods: Restarted, Unready or Replaced."
                    type: string
                  until:
                    description: When it ends, or has ended.
                    type: string
                required:
                - active
                - count
                - symptom
                - until
                type: object
              withdrawn:
                description: The refusal of a new Pod that has had the offers withdrawn.
                nullable: true
                properties:
                  at:
                    description: >-
                      The offers are made again ten to twenty minutes later. Beside a kept size,
                      learned ones stay away for six hours.
                    type: string
                  cause:
                    description: The API server's words.
                    type: string
                required:
                - at
                - cause
                type: object
            required:
            - containers
            - message
            - observedGeneration
            - offeredAt
            - offers
            - podLabels
            - podOwner
            - seenAt
            - state
            - summary
            type: object
        required:
        - spec
        title: WorkloadSize
        type: object
        x-kubernetes-validations:
        - message: >-
            metadata.name must be the workload's kind in lower case, a hyphen and its name,
            such as statefulset-db
          rule: >-
            self.metadata.name == self.spec.workload.kind.lowerAscii() + '-' +
            self.spec.workload.name
    served: true
    storage: true
    subresources:
      status: {}
