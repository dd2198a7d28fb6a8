"""MAPPO on RLlib's new API stack, with the agents on a tensor axis."""
