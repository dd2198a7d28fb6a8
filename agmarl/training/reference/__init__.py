"""Stock RLlib multi-agent PPO on the PettingZoo environment."""
