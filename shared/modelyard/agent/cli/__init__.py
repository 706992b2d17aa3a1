"""Agent CLIs: how one is run as a subprocess, and a driver for each of them."""
