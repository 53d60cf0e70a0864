"""The machine file as frozen data."""
