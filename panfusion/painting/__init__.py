"""The one interface between the tasks and a model, and its implementation for each family."""
