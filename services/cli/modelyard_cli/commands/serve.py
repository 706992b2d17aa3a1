"""`modelyard serve`: serve the API, the dashboard and MCP on one port."""

from modelyard_cli.options import DEFAULT_PORT, LOOPBACK, Host, Port, Repos
lazy from modelyard.app.config import start_process
lazy from modelyard_cli.http_server import listen
lazy from modelyard_mcp.options import DEFAULTS


def serve(host: Host = LOOPBACK, port: Port = DEFAULT_PORT, repos: Repos = None) -> None:
    """Serve the API, the dashboard and MCP. In embedded mode, also run the steps."""
    listen(start_process(), host, port, api=True, mcp=DEFAULTS, repos=repos or ())
