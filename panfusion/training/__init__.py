"""Training: one resumable loop, and the stages that run on it."""
