"""The OpenAI-compatible chat proxy: parse a request, route it, and pass its reply through."""
