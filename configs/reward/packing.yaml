# For pods that never leave: each node answers for its GPUs that stay unused. It needs algorithm.packing.
_target_: agmarl.envs.rewards.PackingReward
gain: 10.0  # for each GPU
