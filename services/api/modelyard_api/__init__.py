"""The HTTP API: the operations as routes, the chat endpoint, metrics and the dashboard."""
