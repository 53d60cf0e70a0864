"""The HTTP API and the console: a thin layer over `Runtime`."""
