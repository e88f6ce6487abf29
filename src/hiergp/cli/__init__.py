"""The hiergp command. Nothing here may import a numerical library before a command runs."""

from hiergp.cli.app import main

__all__ = ["main"]
