"""Results as files and database tables."""
