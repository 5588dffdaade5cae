"""Compilation, threads and machine limits."""
