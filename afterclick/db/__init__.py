"""The database, SQLite or PostgreSQL: connections, locks and migrations."""
