"""Re-identification metrics that keep learning from a few answers."""

__version__ = "0.1.0"
