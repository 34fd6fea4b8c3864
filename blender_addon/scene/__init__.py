"""What the add-on puts into a .blend.

All of it is plain Blender data, which renders without the add-on.
"""
