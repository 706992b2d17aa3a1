"""The operations as MCP tools, over stdio and Streamable HTTP."""
