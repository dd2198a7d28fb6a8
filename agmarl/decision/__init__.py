"""One decision: features, stress, goal and the lexicographic filter."""
