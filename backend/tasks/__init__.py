"""What the backend can do: a typed request for each task, and the function that runs it."""
