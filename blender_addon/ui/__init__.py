"""The sidebar and the preferences."""
