# A random tree and random steps. Each `running` list is what Kueue v0.19.2 admitted after that step.
tree:
  name: a
  min: {cpu: 14}
  max: {cpu: 14}
  children:
  - name: b
    min: {cpu: 8}
    max: {cpu: 8}
    children:
    - name: c
      min: {cpu: 4}
      lending_limit: {cpu: 3}
    - name: d
      min: {cpu: 4}
      order: strict
  - name: e
    min: {cpu: 4}
    order: strict
steps:
- submit: {name: c0, queue: c, pods: 1, cpu: 3, priority: 0}
  running: [c0]
- submit: {name: c1, queue: c, pods: 1, cpu: 2, priority: 0}
  running: [c0, c1]
- submit: {name: c2, queue: c, pods: 1, cpu: 4, priority: 2}
  running: [c0, c1]
- submit: {name: c3, queue: c, pods: 1, cpu: 6, priority: 2}
  running: [c0, c1]
- finish: c2
  running: [c0, c1]
- submit: {name: c5, queue: c, pods: 1, cpu: 4, priority: 1}
  running: [c0, c1]
- submit: {name: c6, queue: c, pods: 1, cpu: 1, priority: 2}
  running: [c0, c1, c6]
- submit: {name: e7, queue: e, pods: 1, cpu: 6, priority: 1}
  running: [c0, c1, c6, e7]
- submit: {name: e8, queue: e, pods: 1, cpu: 1, priority: 0}
  running: [c0, c1, c6, e7, e8]
- submit: {name: c9, queue: c, pods: 1, cpu: 2, priority: 1}
  running: [c0, c1, c6, c9, e7]
- submit: {name: e10, queue: e, pods: 1, cpu: 2, priority: 0}
  running: [c0, c1, c6, c9, e7]
- finish: c0
  running: [c1, c6, c9, e10, e7, e8]
- submit: {name: d12, queue: d, pods: 1, cpu: 4, priority: 2}
  running: [c6, c9, d12, e7, e8]
- submit: {name: d13, queue: d, pods: 1, cpu: 3, priority: 0}
  running: [c6, c9, d12, e7, e8]
