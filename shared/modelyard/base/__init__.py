"""Helpers that every layer may use: errors, settings, logging, validation and text."""
