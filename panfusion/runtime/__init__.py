"""The machine: its device and memory, its files, and reports of progress."""
