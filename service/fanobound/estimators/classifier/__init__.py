"""A stacked ensemble classifier that needs no tuning. docs/method.md describes the steps."""
