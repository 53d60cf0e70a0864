"""The journal and its indexes, on SQLite or PostgreSQL."""
