"""`modelyard api`: serve the HTTP API and the dashboard."""

from modelyard_cli.options import DEFAULT_PORT, LOOPBACK, Host, Port
lazy from modelyard.app.config import start_process
lazy from modelyard_cli.http_server import listen


def api(host: Host = LOOPBACK, port: Port = DEFAULT_PORT) -> None:
    """Serve the API and the dashboard, without MCP."""
    listen(start_process(), host, port, api=True, mcp=None)
