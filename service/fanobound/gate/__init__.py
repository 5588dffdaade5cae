"""Decides whether an audit passes. It fails closed: what is not shown to hold does not pass."""
