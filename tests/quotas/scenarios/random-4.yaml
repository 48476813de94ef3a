# A random tree and random steps. Each `running` list is what Kueue v0.19.2 admitted after that step.
tree:
  name: a
  min: {cpu: 4}
  max: {cpu: 4}
  children:
  - name: b
    min: {cpu: 0}
    max: {cpu: 8}
    order: strict
  - name: c
    min: {cpu: 4}
    children:
    - name: d
      min: {cpu: 0}
      lending_limit: {cpu: 0}
    - name: e
      min: {cpu: 4}
steps:
- submit: {name: b0, queue: b, pods: 1, cpu: 4, priority: 0}
  running: [b0]
- submit: {name: d1, queue: d, pods: 1, cpu: 4, priority: 0}
  running: [d1]
- submit: {name: d2, queue: d, pods: 1, cpu: 4, priority: 0}
  running: [d1]
- submit: {name: d3, queue: d, pods: 1, cpu: 4, priority: 0}
  running: [d1]
- finish: d3
  running: [d1]
- finish: d1
  running: [d2]
- submit: {name: d6, queue: d, pods: 1, cpu: 4, priority: 0}
  running: [d2]
- submit: {name: b7, queue: b, pods: 1, cpu: 6, priority: 0}
  running: [d2]
- finish: d6
  running: [d2]
- submit: {name: e9, queue: e, pods: 1, cpu: 2, priority: 0}
  running: [e9]
- submit: {name: b10, queue: b, pods: 1, cpu: 1, priority: 0}
  running: [e9]
- submit: {name: e11, queue: e, pods: 1, cpu: 2, priority: 0}
  running: [e11, e9]
- submit: {name: d12, queue: d, pods: 1, cpu: 6, priority: 0}
  running: [e11, e9]
- submit: {name: b13, queue: b, pods: 1, cpu: 2, priority: 0}
  running: [e11, e9]
