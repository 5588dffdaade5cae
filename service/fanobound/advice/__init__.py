"""What would lower the error, and the importance of each observable."""
