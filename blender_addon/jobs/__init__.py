"""What the operators do, as steps that keep Blender's interface responsive."""
