"""Inference of an audit spec from the names and values of a table's columns."""

from fanobound.drafting.builder import draft_spec

__all__ = ["draft_spec"]
