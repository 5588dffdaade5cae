time: date
event: {column: flow, threshold: 200}
observables: [flow, rain]
models:
  - {name: tuned, column: tuned, kind: probability, horizon: 1d, at: issue}
gate: {max_excess: 0.1}
