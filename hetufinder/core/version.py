"""The version of hetufinder."""

__version__ = "0.1.0"
