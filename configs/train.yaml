defaults:
  - scenario: default
  - goal: balanced
  - reward: stress
  - encoder: hierarchy
  - critic: centralized
  - algorithm: mappo
  - _self_
  - env: scheduler

seed: 0
out: null
resume: null  # a run's folder, to go on from its last checkpoint
init_from: null  # a run, a sweep or an evolution, whose weights a new run starts from
warm_start: true  # start from the shipped policy or `tuned`, given its networks and reward and no `init_from`

decisions: null  # the length of training; by default 100000 with a warm start, else 600000
checkpoint_every: 200000  # decisions; each checkpoint is validated
validation_episodes: 24
validation_faults: expected  # so that luck does not pick the checkpoint; or real, as in tests
baselines: [best-stock, kube-default, bin-pack, random, paper-rule, tuned]
tuned_decisions: 6000000  # for fitting `tuned` and `best-stock`; raised to `decisions` if that is more
retire: false  # whether the nodes also learn to vote on retiring
search_autoscaler: null  # its best settings for the policy and `tuned`; by default beside `best-stock`

decision:
  guard: true  # false is for ablations only
  levels:  # the filter's order at each level, and the stress at which the level begins and ends
    normal: {order: [hint, util, cost, ft], enter: 0.0, leave: 0.0}
    high: {order: [ft, hint, cost, util], enter: 0.35, leave: 0.2}
  tolerances: {ft: 0.015, util: 0.06, cost: 0.06}  # how far behind the best a node may be

ray:
  address: null  # HOST:PORT of an existing cluster; by default $RAY_ADDRESS, else one on this machine
  wait: 20  # seconds for a cluster that is too small to grow
  retries: 3  # how often a run goes on from its checkpoint after losing a process
  modules: []  # code to send to the workers, besides what the config imports
  parallel: null  # runs at once in a sweep or a multirun; by default as many as fit
  resources: {}  # for each of those runs, as in {CPU: 2, my_label: 1}

wandb:
  mode: null  # offline, online or disabled; by default $WANDB_MODE, else offline
  project: agmarl
  entity: null
  group: null
  tags: []
