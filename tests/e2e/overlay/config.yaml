shrink:
  observe: 5s
  history: 1m
vpa:
  cooldown: 3s
