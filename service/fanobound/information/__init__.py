"""Entropy, maximum entropy and relative entropy, in nats."""
