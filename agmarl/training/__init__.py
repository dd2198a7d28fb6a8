"""RLlib algorithms, runs and export."""
