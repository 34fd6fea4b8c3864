"""Reading layouts and pictures, and writing results."""
