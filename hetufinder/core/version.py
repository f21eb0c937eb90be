"""The version of hetufinder."""

__version__ = "0.2.0"
