# Training for GPU packing: agmarl train --config-name train_gpu
defaults:
  - train
  - override scenario: gpu_mixed
  - override reward: packing
  - _self_

decisions: 1200000
validation_episodes: 10
baselines: [best-fit, fgd]
checkpoint_every: ${decisions}
algorithm:
  packing: true
  hosting_pay: 0.0
  rival_pay: 0.5
  foresight: 100.0
  goal_spread: 0.0
  blanking: 0.0
  polish_after: 300000
  polish_metric: gpu_allocation
