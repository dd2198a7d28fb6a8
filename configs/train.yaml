defaults:
  - scenario: default
  - algorithm: mappo
  - goal: balanced
  - reward: stress
  - encoder: hierarchy
  - critic: centralized
  - _self_

seed: 0
out: null
resume: null
init_from: null

decisions: 750000  # the length of training
checkpoint_every: 150000  # decisions; each checkpoint is validated
validation_episodes: 24
baselines: [kube-default, bin-pack, random, paper-rule, tuned]
tuned_decisions: 6000000  # raised to `decisions` if that is more

decision:
  guard: true
  levels:
    normal: {order: [hint, util, cost, ft], enter: 0.0, leave: 0.0}
    high: {order: [ft, hint, cost, util], enter: 0.35, leave: 0.2}
  tolerances: {ft: 0.1, util: 0.1, cost: 0.1}

ray:
  address: null
