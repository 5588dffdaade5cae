"""Persistence: records in SQLite or PostgreSQL, and Parquet files in a directory or on S3."""
