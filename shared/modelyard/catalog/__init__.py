"""Providers, chains, routes, prices and limits: the packaged defaults under the user's file."""
