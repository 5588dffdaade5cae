"""The HTML pages. They call the same code as the API."""
