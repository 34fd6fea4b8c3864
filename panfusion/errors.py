class PanFusionError(ValueError):
    """A failure whose message names the cause and can be shown to the user as it is."""
