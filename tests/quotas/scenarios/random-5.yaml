# A random tree and random steps. Each `running` list is what Kueue v0.19.2 admitted after that step.
tree:
  name: a
  min: {cpu: 20}
  max: {cpu: 20}
  children:
  - name: b
    min: {cpu: 8}
    children:
    - name: c
      min: {cpu: 0}
      lending_limit: {cpu: 0}
    - name: d
      min: {cpu: 8}
      children:
      - name: e
        min: {cpu: 0}
      - name: f
        min: {cpu: 6}
  - name: g
    min: {cpu: 10}
    children:
    - name: h
      min: {cpu: 4}
      lending_limit: {cpu: 1}
      order: strict
    - name: i
      min: {cpu: 0}
      max: {cpu: 2}
    - name: j
      min: {cpu: 4}
steps:
- submit: {name: c0, queue: c, pods: 1, cpu: 3, priority: 2}
  running: [c0]
- submit: {name: f1, queue: f, pods: 1, cpu: 1, priority: 2}
  running: [c0, f1]
- submit: {name: f2, queue: f, pods: 1, cpu: 4, priority: 1}
  running: [c0, f1, f2]
- submit: {name: j3, queue: j, pods: 1, cpu: 2, priority: 0}
  running: [c0, f1, f2, j3]
- finish: f1
  running: [c0, f2, j3]
- submit: {name: e5, queue: e, pods: 1, cpu: 2, priority: 0}
  running: [c0, e5, f2, j3]
- submit: {name: f6, queue: f, pods: 1, cpu: 2, priority: 0}
  running: [c0, e5, f2, f6, j3]
- submit: {name: i7, queue: i, pods: 1, cpu: 6, priority: 2}
  running: [c0, e5, f2, f6, j3]
- submit: {name: f8, queue: f, pods: 1, cpu: 3, priority: 2}
  running: [c0, e5, f2, f6, f8, j3]
- submit: {name: j9, queue: j, pods: 1, cpu: 3, priority: 2}
  running: [c0, e5, f2, f8, j3, j9]
- submit: {name: i10, queue: i, pods: 1, cpu: 1, priority: 1}
  running: [c0, f2, f8, i10, j3, j9]
- submit: {name: c11, queue: c, pods: 1, cpu: 4, priority: 0}
  running: [c0, f2, f8, i10, j3, j9]
- submit: {name: e12, queue: e, pods: 1, cpu: 4, priority: 1}
  running: [c0, f2, f8, i10, j3, j9]
- submit: {name: j13, queue: j, pods: 1, cpu: 6, priority: 1}
  running: [c0, f2, f8, i10, j3, j9]
