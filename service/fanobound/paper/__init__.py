"""The figures of Yuan and Lozano-Durán (arXiv:2401.16512), from fresh simulations."""
