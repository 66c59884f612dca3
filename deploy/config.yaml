# Every key is optional; these are the defaults.
namespaces:
  include: [] # empty means all
  exclude: [kube-system]
shrink:
  observe: 30s
  history: 1h
  timeout: 5m
