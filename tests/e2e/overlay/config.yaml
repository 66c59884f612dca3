shrink:
  observe: 5s
