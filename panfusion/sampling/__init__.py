"""What a pipeline's call does, from its arguments to its latents."""
