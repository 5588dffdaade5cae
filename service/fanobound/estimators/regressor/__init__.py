"""Base models of the continuous quantity behind an event, about which every row is informative."""
