"""Scoring, classification and the routing table. Nothing here calls a model."""
