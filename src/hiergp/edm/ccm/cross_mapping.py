"""Where `hiergp/__init__.py` looks for `ccm`."""

from hiergp.edm.ccm.model import ccm

__all__ = ["ccm"]
