# A random tree and random steps. Each `running` list is what Kueue v0.19.2 admitted after that step.
tree:
  name: a
  min: {cpu: 24, gpu: 30}
  max: {cpu: 24, gpu: 30}
  children:
  - name: b
    min: {cpu: 2, gpu: 6}
  - name: c
    min: {cpu: 12, gpu: 16}
    children:
    - name: d
      min: {cpu: 8, gpu: 10}
      max: {cpu: 10, gpu: 18}
      children:
      - name: e
        min: {cpu: 2, gpu: 6}
        max: {cpu: 10, gpu: 6}
      - name: f
        min: {cpu: 6, gpu: 4}
    - name: g
      min: {cpu: 4, gpu: 4}
  - name: h
    min: {cpu: 10, gpu: 6}
    children:
    - name: i
      min: {cpu: 4, gpu: 0}
    - name: j
      min: {cpu: 6, gpu: 6}
      max: {cpu: 10, gpu: 10}
      order: strict
steps:
- submit: {name: b0, queue: b, pods: 1, cpu: 1, priority: 1, gpu: 4}
  running: [b0]
- submit: {name: g1, queue: g, pods: 1, cpu: 4, priority: 0, gpu: 0}
  running: [b0, g1]
- submit: {name: b2, queue: b, pods: 1, cpu: 2, priority: 1, gpu: 1}
  running: [b0, b2, g1]
- submit: {name: j3, queue: j, pods: 1, cpu: 4, priority: 0, gpu: 0}
  running: [b0, b2, g1, j3]
- submit: {name: b4, queue: b, pods: 1, cpu: 1, priority: 0, gpu: 1}
  running: [b0, b2, b4, g1, j3]
- submit: {name: g5, queue: g, pods: 1, cpu: 4, priority: 0, gpu: 0}
  running: [b0, b2, b4, g1, g5, j3]
- submit: {name: i6, queue: i, pods: 1, cpu: 4, priority: 2, gpu: 1}
  running: [b0, b2, b4, g1, g5, i6, j3]
- submit: {name: i7, queue: i, pods: 1, cpu: 6, priority: 2, gpu: 1}
  running: [b0, b2, b4, g1, g5, i6, j3]
- submit: {name: e8, queue: e, pods: 1, cpu: 4, priority: 0, gpu: 0}
  running: [b0, b2, b4, e8, g1, g5, i6, j3]
- submit: {name: e9, queue: e, pods: 1, cpu: 1, priority: 0, gpu: 4}
  running: [b0, b2, b4, e8, e9, g1, i6, j3]
- submit: {name: b10, queue: b, pods: 1, cpu: 1, priority: 1, gpu: 1}
  running: [b0, b10, b2, b4, e8, e9, g1, i6, j3]
- submit: {name: f11, queue: f, pods: 1, cpu: 3, priority: 2, gpu: 4}
  running: [b0, b10, b2, e8, e9, f11, g1, i6, j3]
- submit: {name: e12, queue: e, pods: 1, cpu: 3, priority: 1, gpu: 2}
  running: [b0, b10, b2, e8, e9, f11, g1, i6, j3]
- submit: {name: e13, queue: e, pods: 1, cpu: 3, priority: 0, gpu: 4}
  running: [b0, b10, b2, e8, e9, f11, g1, i6, j3]
