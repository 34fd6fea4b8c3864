"""Training for the range networks."""
