# A random tree and random steps. Each `running` list is what Kueue v0.19.2 admitted after that step.
tree:
  name: a
  min: {cpu: 8}
  max: {cpu: 8}
  children:
  - name: b
    min: {cpu: 4}
    max: {cpu: 12}
    lending_limit: {cpu: 4}
  - name: c
    min: {cpu: 4}
steps:
- submit: {name: b0, queue: b, pods: 1, cpu: 4, priority: 0}
  running: [b0]
- submit: {name: b1, queue: b, pods: 1, cpu: 2, priority: 0}
  running: [b0, b1]
- finish: b1
  running: [b0]
- submit: {name: b3, queue: b, pods: 1, cpu: 2, priority: 0}
  running: [b0, b3]
- submit: {name: c4, queue: c, pods: 1, cpu: 1, priority: 0}
  running: [b0, b3, c4]
- finish: c4
  running: [b0, b3]
- submit: {name: b6, queue: b, pods: 1, cpu: 4, priority: 0}
  running: [b0, b3]
- finish: b0
  running: [b3, b6]
- submit: {name: c8, queue: c, pods: 1, cpu: 6, priority: 0}
  running: [b3, b6]
- submit: {name: c9, queue: c, pods: 1, cpu: 3, priority: 0}
  running: [b3, c9]
- submit: {name: b10, queue: b, pods: 1, cpu: 1, priority: 0}
  running: [b10, b3, c9]
- submit: {name: c11, queue: c, pods: 1, cpu: 2, priority: 0}
  running: [b10, b3, c11, c9]
- submit: {name: c12, queue: c, pods: 1, cpu: 6, priority: 0}
  running: [b10, b3, c11, c9]
- submit: {name: b13, queue: b, pods: 1, cpu: 1, priority: 0}
  running: [b10, b13, b3, c9]
