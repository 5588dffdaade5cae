"""The Bayes risk and its entropy bounds, and block-bootstrap intervals for any figure."""
