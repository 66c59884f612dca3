# A labelled counter first appears at 1, which increase() misses: `unless ... offset` catches that first event.
groups:
  - name: resize-agent
    rules:
      - alert: ResizeAgentDown
        expr: up{job="resize-agent"} == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The agent on {{ $labels.instance }} does not answer.
          description: The kubelet resizes alone there, and nothing is rescued. Read the log, and run resize-agent doctor.
      - alert: ResizeAgentFenceStuck
        expr: resize_agent_fences > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: A fence has stood on {{ $labels.instance }} at every scrape for 5 minutes.
          description: A fence should last seconds, and can stall a program. Restart the agent, which lifts it.
      - alert: ResizeAgentCgroupErrors
        expr: |
          sum by (instance) (
            increase(resize_agent_resizes_total{outcome="CgroupError"}[15m]) > 0
            or (resize_agent_resizes_total{outcome="CgroupError"}
              unless resize_agent_resizes_total{outcome="CgroupError"} offset 15m)
          ) > 0
        labels: { severity: warning }
        annotations:
          summary: A resize on {{ $labels.instance }} failed to read or write a cgroup.
          description: The condition ResizeFailed on the Pod names the file. Run resize-agent doctor.
      - alert: ResizeAgentConflicts
        expr: |
          sum by (instance) (
            increase(resize_agent_resizes_total{outcome="Conflict"}[15m]) > 0
            or (resize_agent_resizes_total{outcome="Conflict"}
              unless resize_agent_resizes_total{outcome="Conflict"} offset 15m)
          ) > 0
        labels: { severity: warning }
        annotations:
          summary: Something else keeps changing the limits of a Pod on {{ $labels.instance }}.
          description: The agent has backed off. Find the Pod with kubectl resize status -A, and stop the other writer.
      - alert: ResizeAgentApiErrors
        expr: sum by (instance) (rate(resize_agent_api_errors_total[5m])) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: API calls from {{ $labels.instance }} have failed for 15 minutes.
          description: The log names each call. Check the API server, and the rights with resize-agent doctor.
      - alert: ResizeAgentQueueStalled
        expr: resize_agent_queue_length > 0
        for: 30m
        labels: { severity: info }
        annotations:
          summary: Resizes have waited for room on {{ $labels.instance }} for 30 minutes.
          description: List them with kubectl resize queue, then make room or cancel them.
      - alert: ResizeAgentStarved
        expr: resize_agent_starved > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A container on {{ $labels.instance }} has needed more than it requests for 5 minutes, and the node is full.
          description: No Pod could be moved. Find the container with kubectl resize top -A, and make room on the node.
      - alert: ResizeAgentFrequentRescues
        expr: sum by (instance) (increase(resize_agent_rescues_total[1h])) > 10
        labels: { severity: info }
        annotations:
          summary: More than 10 rescues in an hour on {{ $labels.instance }}.
          description: A workload keeps outgrowing its limit. Raise the limit in its template, or look for a leak.
      - alert: ResizeAgentEvictions
        expr: |
          sum by (instance) (
            increase(resize_agent_preemptions_total{kind="Evict"}[15m]) > 0
            or (resize_agent_preemptions_total{kind="Evict"}
              unless resize_agent_preemptions_total{kind="Evict"} offset 15m)
          ) > 0
        labels: { severity: info }
        annotations:
          summary: A Pod on {{ $labels.instance }} was evicted to make room for a resize.
          description: The events of the Pods say which. Shrinking alone did not free enough.
      - alert: ResizeAgentOOMKills
        expr: |
          sum by (namespace) (
            increase(resize_agent_oom_kills_total[15m]) > 0
            or (resize_agent_oom_kills_total unless resize_agent_oom_kills_total offset 15m)
          ) > 0
        labels: { severity: warning }
        annotations:
          summary: A container in the namespace {{ $labels.namespace }} was OOM-killed.
          description: The event ContainerOOMKilled on its Pod says why no rescue prevented it.
      - alert: ResizeAgentCeilingReached
        expr: |
          sum by (namespace) (
            increase(resize_agent_rescue_ceilings_total[15m]) > 0
            or (resize_agent_rescue_ceilings_total unless resize_agent_rescue_ceilings_total offset 15m)
          ) > 0
        labels: { severity: warning }
        annotations:
          summary: A container in the namespace {{ $labels.namespace }} needs more than its ceiling.
          description: The event ContainerRescueCeiling names it. Raise resize-agent/max, or look for a leak.
      - alert: ResizeAgentCeilingOutOfReach
        expr: |
          sum by (namespace) (
            increase(resize_agent_rescue_limitations_total[15m]) > 0
            or (resize_agent_rescue_limitations_total unless resize_agent_rescue_limitations_total offset 15m)
          ) > 0
        labels: { severity: info }
        annotations:
          summary: A container in the namespace {{ $labels.namespace }} cannot be rescued up to its ceiling.
          description: The event ContainerRescueLimited names what stands in the way, such as a quota.
      - alert: ResizeAgentRiskyShrinks
        expr: |
          sum by (namespace) (
            increase(resize_agent_risky_shrinks_total[15m]) > 0
            or (resize_agent_risky_shrinks_total unless resize_agent_risky_shrinks_total offset 15m)
          ) > 0
        labels: { severity: info }
        annotations:
          summary: A resize in the namespace {{ $labels.namespace }} may get a container OOM-killed.
          description: The event ResizeRisky names the risk. Give the memory back, or lower the setting of the program.
      - alert: ResizeAgentThrashing
        expr: |
          sum by (namespace) (
            increase(resize_agent_thrashing_total[15m]) > 0
            or (resize_agent_thrashing_total unless resize_agent_thrashing_total offset 15m)
          ) > 0
        labels: { severity: info }
        annotations:
          summary: A container in the namespace {{ $labels.namespace }} is short of page cache.
          description: The event ContainerThrashing names it. Raise its memory limit.
      - alert: ResizeAgentHeapExhausted
        expr: |
          sum by (namespace) (
            increase(resize_agent_heap_exhaustions_total[15m]) > 0
            or (resize_agent_heap_exhaustions_total unless resize_agent_heap_exhaustions_total offset 15m)
          ) > 0
        labels: { severity: warning }
        annotations:
          summary: A container in the namespace {{ $labels.namespace }} has run out of heap.
          description: The event ContainerHeapExhausted names it, and the setting that caps its heap.
      - alert: ResizeAgentLeak
        expr: |
          sum by (namespace) (
            increase(resize_agent_leaks_total[15m]) > 0
            or (resize_agent_leaks_total unless resize_agent_leaks_total offset 15m)
          ) > 0
        labels: { severity: info }
        annotations:
          summary: A container in the namespace {{ $labels.namespace }} seems to leak memory.
          description: The event ContainerLeaking names it, and says how much time is left.
      - alert: ResizeAgentControllerDown
        expr: max(up{job="resize-agent-controller"}) unless max(resize_agent_controller_leader) == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: No controller leads, so new Pods get no policy.
          description: Running Pods keep theirs. Read the log of the Deployment resize-agent-controller.
      - alert: ResizeAgentControllerApiErrors
        expr: sum(rate(resize_agent_controller_api_errors_total[5m])) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: API calls from the controller have failed for 15 minutes.
          description: Pods may lack their policy. The log names each call.
