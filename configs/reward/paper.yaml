# AGMARL-DKS: a bonus for each placement, less the squared error of the winner's scores.
_target_: agmarl.envs.rewards.AccuracyReward
bonus: 1.0
