# Stock RLlib multi-agent PPO on the PettingZoo environment: the peer for speed.
_target_: agmarl.training.reference.settings.ReferenceSettings
env_runners: 1
learners: 0
gpus_per_learner: 0
threads: 1
batch: 4096  # decisions
epochs: 1
minibatch: 256  # decisions
learning_rate: 0.001
width: 32
gamma: 0.99
gae_lambda: 0.95
clip: 0.2
wrappers: []
