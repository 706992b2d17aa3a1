"""How the installation is doing: its health, its statistics and its metrics."""
