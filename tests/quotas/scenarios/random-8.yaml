# A random tree and random steps. Each `running` list is what Kueue v0.19.2 admitted after that step.
tree:
  name: a
  min: {cpu: 12}
  max: {cpu: 12}
  children:
  - name: b
    min: {cpu: 4}
  - name: c
    min: {cpu: 8}
    children:
    - name: d
      min: {cpu: 0}
    - name: e
      min: {cpu: 2}
    - name: f
      min: {cpu: 6}
      max: {cpu: 6}
steps:
- submit: {name: b0, queue: b, pods: 1, cpu: 4, priority: 0}
  running: [b0]
- submit: {name: b1, queue: b, pods: 1, cpu: 1, priority: 0}
  running: [b0, b1]
- submit: {name: b2, queue: b, pods: 1, cpu: 1, priority: 0}
  running: [b0, b1, b2]
- submit: {name: b3, queue: b, pods: 1, cpu: 4, priority: 0}
  running: [b0, b1, b2, b3]
- finish: b1
  running: [b0, b2, b3]
- submit: {name: b5, queue: b, pods: 1, cpu: 2, priority: 0}
  running: [b0, b2, b3, b5]
- submit: {name: b6, queue: b, pods: 1, cpu: 4, priority: 0}
  running: [b0, b2, b3, b5]
- finish: b0
  running: [b2, b3, b5, b6]
- submit: {name: f8, queue: f, pods: 1, cpu: 6, priority: 0}
  running: [b2, b3, f8]
- submit: {name: b9, queue: b, pods: 1, cpu: 1, priority: 0}
  running: [b2, b3, b9, f8]
- finish: b6
  running: [b2, b3, b9, f8]
- submit: {name: f11, queue: f, pods: 1, cpu: 3, priority: 0}
  running: [b2, b3, b9, f8]
- submit: {name: e12, queue: e, pods: 1, cpu: 4, priority: 0}
  running: [b2, b3, b9, f8]
- finish: b2
  running: [b3, b9, f8]
