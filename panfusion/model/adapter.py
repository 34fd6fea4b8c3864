"""A model folder's model_index.json names this module.

diffusers looks here for the adapter, and for its base class.
"""

from diffusers import ModelMixin

from ..network.adapter import PanFusionAdapter

__all__ = ["ModelMixin", "PanFusionAdapter"]
