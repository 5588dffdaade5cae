"""Durable jobs, and the child processes that run all of the service's CPU-bound work."""
