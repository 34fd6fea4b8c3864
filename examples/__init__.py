"""Scripts that use the add-on."""
