# A random tree and random steps. Each `running` list is what Kueue v0.19.2 admitted after that step.
tree:
  name: a
  min: {cpu: 16, gpu: 20}
  max: {cpu: 16, gpu: 20}
  children:
  - name: b
    min: {cpu: 2, gpu: 10}
    children:
    - name: c
      min: {cpu: 2, gpu: 6}
      children:
      - name: d
        min: {cpu: 2, gpu: 2}
      - name: e
        min: {cpu: 0, gpu: 4}
        max: {cpu: 2, gpu: 12}
        lending_limit: {cpu: 0}
    - name: f
      min: {cpu: 0, gpu: 4}
      order: strict
    - name: g
      min: {cpu: 0, gpu: 0}
  - name: h
    min: {cpu: 14, gpu: 10}
    max: {cpu: 14, gpu: 14}
    children:
    - name: i
      min: {cpu: 6, gpu: 4}
    - name: j
      min: {cpu: 4, gpu: 2}
      order: strict
    - name: k
      min: {cpu: 4, gpu: 4}
      max: {cpu: 6, gpu: 8}
steps:
- submit: {name: j0, queue: j, pods: 1, cpu: 2, priority: 2, gpu: 1}
  running: [j0]
- submit: {name: d1, queue: d, pods: 1, cpu: 2, priority: 0, gpu: 1}
  running: [d1, j0]
- submit: {name: e2, queue: e, pods: 1, cpu: 2, priority: 0, gpu: 0}
  running: [d1, e2, j0]
- submit: {name: j3, queue: j, pods: 1, cpu: 2, priority: 0, gpu: 4}
  running: [d1, e2, j0, j3]
- submit: {name: e4, queue: e, pods: 1, cpu: 3, priority: 2, gpu: 4}
  running: [d1, e2, j0, j3]
- submit: {name: i5, queue: i, pods: 1, cpu: 1, priority: 1, gpu: 0}
  running: [d1, e2, i5, j0, j3]
- finish: i5
  running: [d1, e2, j0, j3]
- finish: e4
  running: [d1, e2, j0, j3]
- submit: {name: e8, queue: e, pods: 1, cpu: 6, priority: 2, gpu: 1}
  running: [d1, e2, j0, j3]
- submit: {name: d9, queue: d, pods: 1, cpu: 2, priority: 0, gpu: 1}
  running: [d1, d9, e2, j0, j3]
- submit: {name: j10, queue: j, pods: 1, cpu: 4, priority: 0, gpu: 2}
  running: [d1, d9, e2, j0, j10, j3]
- submit: {name: f11, queue: f, pods: 1, cpu: 1, priority: 2, gpu: 1}
  running: [d1, d9, e2, f11, j0, j10, j3]
- finish: j0
  running: [d1, d9, e2, f11, j10, j3]
- submit: {name: k13, queue: k, pods: 1, cpu: 6, priority: 0, gpu: 1}
  running: [d1, f11, j10, j3, k13]
