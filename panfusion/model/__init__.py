"""Holds the name by which saved model folders know the adapter.

The code is in `panfusion.network`.
"""
