"""Alignment of outcomes, forecasts and features into the pairs of each event and lead."""
