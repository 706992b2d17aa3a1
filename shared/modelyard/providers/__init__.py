"""Adapters. Each makes one attempt at one completion; retries and fallback sit above them."""
