"""Learning environments on the simulator."""
