"""Many panoramas from one list."""
