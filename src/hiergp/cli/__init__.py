"""The hiergp command."""
