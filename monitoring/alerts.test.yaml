# promtool test rules monitoring/alerts.test.yaml
# Trouble starts at minute 20. Each alert is silent early, and then names the troubled nodes or namespaces and no other.
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - series: 'up{job="resize-agent",instance="troubled"}'
        values: 1x19 0x40
      - series: 'up{job="resize-agent",instance="well"}'
        values: 1x19 0x5 1x35
    alert_rule_test:
      - { alertname: ResizeAgentDown, eval_time: 25m, exp_alerts: [] }
      - alertname: ResizeAgentDown
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: warning, instance: troubled, job: resize-agent }
            exp_annotations:
              summary: The agent on troubled does not answer.
              description: The kubelet resizes alone there, and nothing is rescued. Read the log, and run resize-agent doctor.
  - interval: 1m
    input_series:
      - series: 'resize_agent_fences{instance="troubled"}'
        values: 0x19 1x40
      - series: 'resize_agent_fences{instance="well"}'
        values: 0x19 1 1 0 1 1 0 1 1 0 1 0x30
    alert_rule_test:
      - { alertname: ResizeAgentFenceStuck, eval_time: 23m, exp_alerts: [] }
      - alertname: ResizeAgentFenceStuck
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: critical, instance: troubled }
            exp_annotations:
              summary: A fence has stood on troubled at every scrape for 5 minutes.
              description: A fence should last seconds, and can stall a program. Restart the agent, which lifts it.
  - interval: 1m
    input_series:
      - series: 'resize_agent_resizes_total{outcome="CgroupError",source="Spec",instance="troubled"}'
        values: 1x19 2x40
      - series: 'resize_agent_resizes_total{outcome="CgroupError",source="Spec",instance="first-time"}'
        values: _x20 1x40
      - series: 'resize_agent_resizes_total{outcome="CgroupError",source="Spec",instance="well"}'
        values: 3x60
      - series: 'resize_agent_resizes_total{outcome="Completed",source="Spec",instance="well"}'
        values: 0+1x60
    alert_rule_test:
      - { alertname: ResizeAgentCgroupErrors, eval_time: 18m, exp_alerts: [] }
      - alertname: ResizeAgentCgroupErrors
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: warning, instance: troubled }
            exp_annotations:
              summary: A resize on troubled failed to read or write a cgroup.
              description: The condition ResizeFailed on the Pod names the file. Run resize-agent doctor.
          - exp_labels: { severity: warning, instance: first-time }
            exp_annotations:
              summary: A resize on first-time failed to read or write a cgroup.
              description: The condition ResizeFailed on the Pod names the file. Run resize-agent doctor.
      - { alertname: ResizeAgentCgroupErrors, eval_time: 40m, exp_alerts: [] }
  - interval: 1m
    input_series:
      - series: 'resize_agent_resizes_total{outcome="Conflict",source="Spec",instance="troubled"}'
        values: 1x19 2x40
      - series: 'resize_agent_resizes_total{outcome="Conflict",source="Spec",instance="first-time"}'
        values: _x20 1x40
      - series: 'resize_agent_resizes_total{outcome="Conflict",source="Spec",instance="well"}'
        values: 3x60
      - series: 'resize_agent_resizes_total{outcome="Completed",source="Spec",instance="well"}'
        values: 0+1x60
    alert_rule_test:
      - { alertname: ResizeAgentConflicts, eval_time: 18m, exp_alerts: [] }
      - alertname: ResizeAgentConflicts
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: warning, instance: troubled }
            exp_annotations:
              summary: Something else keeps changing the limits of a Pod on troubled.
              description: The agent has backed off. Find the Pod with kubectl resize status -A, and stop the other writer.
          - exp_labels: { severity: warning, instance: first-time }
            exp_annotations:
              summary: Something else keeps changing the limits of a Pod on first-time.
              description: The agent has backed off. Find the Pod with kubectl resize status -A, and stop the other writer.
      - { alertname: ResizeAgentConflicts, eval_time: 40m, exp_alerts: [] }
  - interval: 1m
    input_series:
      - series: 'resize_agent_api_errors_total{operation="watch",instance="troubled"}'
        values: 0x19 1+1x40
      - series: 'resize_agent_api_errors_total{operation="watch",instance="well"}'
        values: 0x19 5x40
    alert_rule_test:
      - { alertname: ResizeAgentApiErrors, eval_time: 30m, exp_alerts: [] }
      - alertname: ResizeAgentApiErrors
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: warning, instance: troubled }
            exp_annotations:
              summary: API calls from troubled have failed for 15 minutes.
              description: The log names each call. Check the API server, and the rights with resize-agent doctor.
  - interval: 1m
    input_series:
      - series: 'resize_agent_queue_length{instance="troubled"}'
        values: 0x19 2x40
      - series: 'resize_agent_queue_length{instance="well"}'
        values: 0x19 2x15 0 2x24
    alert_rule_test:
      - { alertname: ResizeAgentQueueStalled, eval_time: 45m, exp_alerts: [] }
      - alertname: ResizeAgentQueueStalled
        eval_time: 55m
        exp_alerts:
          - exp_labels: { severity: info, instance: troubled }
            exp_annotations:
              summary: Resizes have waited for room on troubled for 30 minutes.
              description: List them with kubectl resize queue, then make room or cancel them.
  - interval: 1m
    input_series:
      - series: 'resize_agent_starved{instance="troubled"}'
        values: 0x19 1x40
      - series: 'resize_agent_starved{instance="well"}'
        values: 0x19 1 1 0x38
    alert_rule_test:
      - { alertname: ResizeAgentStarved, eval_time: 23m, exp_alerts: [] }
      - alertname: ResizeAgentStarved
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: warning, instance: troubled }
            exp_annotations:
              summary: A container on troubled has needed more than it requests for 5 minutes, and the node is full.
              description: No Pod could be moved. Find the container with kubectl resize top -A, and make room on the node.
  - interval: 1m
    input_series:
      - series: 'resize_agent_rescues_total{instance="troubled"}'
        values: 0x19 1+1x40
      - series: 'resize_agent_rescues_total{instance="well"}'
        values: 0x19 3x40
    alert_rule_test:
      - { alertname: ResizeAgentFrequentRescues, eval_time: 22m, exp_alerts: [] }
      - alertname: ResizeAgentFrequentRescues
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: info, instance: troubled }
            exp_annotations:
              summary: More than 10 rescues in an hour on troubled.
              description: A workload keeps outgrowing its limit. Raise the limit in its template, or look for a leak.
  - interval: 1m
    input_series:
      - series: 'resize_agent_preemptions_total{kind="Evict",instance="troubled"}'
        values: 1x19 2x40
      - series: 'resize_agent_preemptions_total{kind="Evict",instance="first-time"}'
        values: _x20 1x40
      - series: 'resize_agent_preemptions_total{kind="Evict",instance="well"}'
        values: 3x60
      - series: 'resize_agent_preemptions_total{kind="Shrink",instance="well"}'
        values: 0+1x60
    alert_rule_test:
      - { alertname: ResizeAgentEvictions, eval_time: 18m, exp_alerts: [] }
      - alertname: ResizeAgentEvictions
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: info, instance: troubled }
            exp_annotations:
              summary: A Pod on troubled was evicted to make room for a resize.
              description: The events of the Pods say which. Shrinking alone did not free enough.
          - exp_labels: { severity: info, instance: first-time }
            exp_annotations:
              summary: A Pod on first-time was evicted to make room for a resize.
              description: The events of the Pods say which. Shrinking alone did not free enough.
      - { alertname: ResizeAgentEvictions, eval_time: 40m, exp_alerts: [] }
  - interval: 1m
    input_series:
      - series: 'resize_agent_oom_kills_total{namespace="troubled",instance="a"}'
        values: 1x19 2x40
      - series: 'resize_agent_oom_kills_total{namespace="first-time",instance="a"}'
        values: _x20 1x40
      - series: 'resize_agent_oom_kills_total{namespace="well",instance="a"}'
        values: 3x60
    alert_rule_test:
      - { alertname: ResizeAgentOOMKills, eval_time: 18m, exp_alerts: [] }
      - alertname: ResizeAgentOOMKills
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: warning, namespace: troubled }
            exp_annotations:
              summary: A container in the namespace troubled was OOM-killed.
              description: The event ContainerOOMKilled on its Pod says why no rescue prevented it.
          - exp_labels: { severity: warning, namespace: first-time }
            exp_annotations:
              summary: A container in the namespace first-time was OOM-killed.
              description: The event ContainerOOMKilled on its Pod says why no rescue prevented it.
  - interval: 1m
    input_series:
      - series: 'resize_agent_rescue_ceilings_total{namespace="troubled",instance="a"}'
        values: 1x19 2x40
      - series: 'resize_agent_rescue_ceilings_total{namespace="first-time",instance="a"}'
        values: _x20 1x40
      - series: 'resize_agent_rescue_ceilings_total{namespace="well",instance="a"}'
        values: 3x60
    alert_rule_test:
      - { alertname: ResizeAgentCeilingReached, eval_time: 18m, exp_alerts: [] }
      - alertname: ResizeAgentCeilingReached
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: warning, namespace: troubled }
            exp_annotations:
              summary: A container in the namespace troubled needs more than its ceiling.
              description: The event ContainerRescueCeiling names it. Raise resize-agent/max, or look for a leak.
          - exp_labels: { severity: warning, namespace: first-time }
            exp_annotations:
              summary: A container in the namespace first-time needs more than its ceiling.
              description: The event ContainerRescueCeiling names it. Raise resize-agent/max, or look for a leak.
  - interval: 1m
    input_series:
      - series: 'resize_agent_rescue_limitations_total{namespace="troubled",instance="a"}'
        values: 1x19 2x40
      - series: 'resize_agent_rescue_limitations_total{namespace="first-time",instance="a"}'
        values: _x20 1x40
      - series: 'resize_agent_rescue_limitations_total{namespace="well",instance="a"}'
        values: 3x60
    alert_rule_test:
      - { alertname: ResizeAgentCeilingOutOfReach, eval_time: 18m, exp_alerts: [] }
      - alertname: ResizeAgentCeilingOutOfReach
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: info, namespace: troubled }
            exp_annotations:
              summary: A container in the namespace troubled cannot be rescued up to its ceiling.
              description: The event ContainerRescueLimited names what stands in the way, such as a quota.
          - exp_labels: { severity: info, namespace: first-time }
            exp_annotations:
              summary: A container in the namespace first-time cannot be rescued up to its ceiling.
              description: The event ContainerRescueLimited names what stands in the way, such as a quota.
  - interval: 1m
    input_series:
      - series: 'resize_agent_risky_shrinks_total{namespace="troubled",instance="a"}'
        values: 1x19 2x40
      - series: 'resize_agent_risky_shrinks_total{namespace="first-time",instance="a"}'
        values: _x20 1x40
      - series: 'resize_agent_risky_shrinks_total{namespace="well",instance="a"}'
        values: 3x60
    alert_rule_test:
      - { alertname: ResizeAgentRiskyShrinks, eval_time: 18m, exp_alerts: [] }
      - alertname: ResizeAgentRiskyShrinks
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: info, namespace: troubled }
            exp_annotations:
              summary: A resize in the namespace troubled may get a container OOM-killed.
              description: The event ResizeRisky names the risk. Give the memory back, or lower the setting of the program.
          - exp_labels: { severity: info, namespace: first-time }
            exp_annotations:
              summary: A resize in the namespace first-time may get a container OOM-killed.
              description: The event ResizeRisky names the risk. Give the memory back, or lower the setting of the program.
  - interval: 1m
    input_series:
      - series: 'resize_agent_thrashing_total{namespace="troubled",instance="a"}'
        values: 1x19 2x40
      - series: 'resize_agent_thrashing_total{namespace="first-time",instance="a"}'
        values: _x20 1x40
      - series: 'resize_agent_thrashing_total{namespace="well",instance="a"}'
        values: 3x60
    alert_rule_test:
      - { alertname: ResizeAgentThrashing, eval_time: 18m, exp_alerts: [] }
      - alertname: ResizeAgentThrashing
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: info, namespace: troubled }
            exp_annotations:
              summary: A container in the namespace troubled is short of page cache.
              description: The event ContainerThrashing names it. Raise its memory limit.
          - exp_labels: { severity: info, namespace: first-time }
            exp_annotations:
              summary: A container in the namespace first-time is short of page cache.
              description: The event ContainerThrashing names it. Raise its memory limit.
  - interval: 1m
    input_series:
      - series: 'resize_agent_heap_exhaustions_total{namespace="troubled",instance="a"}'
        values: 1x19 2x40
      - series: 'resize_agent_heap_exhaustions_total{namespace="first-time",instance="a"}'
        values: _x20 1x40
      - series: 'resize_agent_heap_exhaustions_total{namespace="well",instance="a"}'
        values: 3x60
    alert_rule_test:
      - { alertname: ResizeAgentHeapExhausted, eval_time: 18m, exp_alerts: [] }
      - alertname: ResizeAgentHeapExhausted
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: warning, namespace: troubled }
            exp_annotations:
              summary: A container in the namespace troubled has run out of heap.
              description: The event ContainerHeapExhausted names it, and the setting that caps its heap.
          - exp_labels: { severity: warning, namespace: first-time }
            exp_annotations:
              summary: A container in the namespace first-time has run out of heap.
              description: The event ContainerHeapExhausted names it, and the setting that caps its heap.
  - interval: 1m
    input_series:
      - series: 'resize_agent_leaks_total{namespace="troubled",instance="a"}'
        values: 1x19 2x40
      - series: 'resize_agent_leaks_total{namespace="first-time",instance="a"}'
        values: _x20 1x40
      - series: 'resize_agent_leaks_total{namespace="well",instance="a"}'
        values: 3x60
    alert_rule_test:
      - { alertname: ResizeAgentLeak, eval_time: 18m, exp_alerts: [] }
      - alertname: ResizeAgentLeak
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: info, namespace: troubled }
            exp_annotations:
              summary: A container in the namespace troubled seems to leak memory.
              description: The event ContainerLeaking names it, and says how much time is left.
          - exp_labels: { severity: info, namespace: first-time }
            exp_annotations:
              summary: A container in the namespace first-time seems to leak memory.
              description: The event ContainerLeaking names it, and says how much time is left.
  - interval: 1m
    input_series:
      - series: 'up{job="resize-agent-controller",instance="leader"}'
        values: 1x19 0x40
      - series: 'resize_agent_controller_leader{instance="leader"}'
        values: 1x19 stale
      - series: 'up{job="resize-agent-controller",instance="standby"}'
        values: 1x60
      - series: 'resize_agent_controller_leader{instance="standby"}'
        values: 0x60
      - series: 'resize_agent_controller_api_errors_total{operation="lease",instance="standby"}'
        values: 0x19 0+30x40
    alert_rule_test:
      - { alertname: ResizeAgentControllerDown, eval_time: 25m, exp_alerts: [] }
      - alertname: ResizeAgentControllerDown
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: No controller leads, so new Pods get no policy.
              description: Running Pods keep theirs. Read the log of the Deployment resize-agent-controller.
      - { alertname: ResizeAgentControllerApiErrors, eval_time: 30m, exp_alerts: [] }
      - alertname: ResizeAgentControllerApiErrors
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: API calls from the controller have failed for 15 minutes.
              description: Pods may lack their policy. The log names each call.
