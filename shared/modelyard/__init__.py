"""Modelyard's core: routing, providers, the run engine and the operations built on them."""

__version__ = "0.2.0"
