"""The store in PostgreSQL, which any number of machines may share. pgqueuer delivers its runs."""
