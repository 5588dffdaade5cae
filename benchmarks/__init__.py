"""Speed and accuracy, compared with the alternatives."""
