"""What turns a model's picture, or a photograph, into a finished HDRI."""
