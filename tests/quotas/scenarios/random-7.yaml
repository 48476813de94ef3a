# A random tree and random steps. Each `running` list is what Kueue v0.19.2 admitted after that step.
tree:
  name: a
  min: {cpu: 6}
  max: {cpu: 6}
  children:
  - name: b
    min: {cpu: 2}
  - name: c
    min: {cpu: 4}
steps:
- submit: {name: c0, queue: c, pods: 1, cpu: 1, priority: 0}
  running: [c0]
- submit: {name: b1, queue: b, pods: 1, cpu: 4, priority: 0}
  running: [b1, c0]
- submit: {name: b2, queue: b, pods: 1, cpu: 1, priority: 0}
  running: [b1, b2, c0]
- submit: {name: b3, queue: b, pods: 1, cpu: 1, priority: 0}
  running: [b1, b2, c0]
- submit: {name: c4, queue: c, pods: 1, cpu: 1, priority: 2}
  running: [b1, c0, c4]
- submit: {name: b5, queue: b, pods: 1, cpu: 2, priority: 0}
  running: [b1, c0, c4]
- submit: {name: b6, queue: b, pods: 1, cpu: 4, priority: 2}
  running: [b1, c0, c4]
- submit: {name: c7, queue: c, pods: 1, cpu: 2, priority: 2}
  running: [b2, b3, c0, c4, c7]
- submit: {name: b8, queue: b, pods: 1, cpu: 2, priority: 2}
  running: [b2, b3, c0, c4, c7]
- submit: {name: b9, queue: b, pods: 1, cpu: 6, priority: 0}
  running: [b2, b3, c0, c4, c7]
- submit: {name: c10, queue: c, pods: 1, cpu: 1, priority: 0}
  running: [b2, b3, c0, c4, c7]
- submit: {name: b11, queue: b, pods: 1, cpu: 3, priority: 2}
  running: [b2, b3, c0, c4, c7]
- submit: {name: c12, queue: c, pods: 1, cpu: 4, priority: 0}
  running: [b2, b3, c0, c4, c7]
- submit: {name: b13, queue: b, pods: 1, cpu: 1, priority: 0}
  running: [b2, b3, c0, c4, c7]
