# The penalty, node by node. Disruptions weigh 1 + gain * stress.
_target_: agmarl.envs.rewards.StressReward
gain: 0.5
