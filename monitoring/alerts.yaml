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
