# Population-based training.
defaults: [blank, _self_]
name: pbt
search: random
scheduler: pbt
trials: 8
space:
  algorithm.learning_rate: {low: 0.0005, high: 0.01, log: true}
  algorithm.entropy: {low: 0.001, high: 0.05, log: true}
