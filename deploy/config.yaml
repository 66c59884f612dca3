# Every key is optional; these are the defaults.
namespaces:
  include: [] # empty means all
  exclude: [kube-system]
shrink:
  observe: 30s
  history: 1h
  timeout: 5m
  hold: 5s # at most 10s
queue:
  strategy: BestEffortFIFO # or StrictFIFO
  timeout: 1h
preemption:
  mode: Never # or Shrink, or Evict, which needs the rights in evict/
kueue:
  charge: false # true needs the rights in kueue/
rescue:
  tripwire: true
vpa:
  cooldown: 2m
