"""Log formats, storage, queries and live capture."""
