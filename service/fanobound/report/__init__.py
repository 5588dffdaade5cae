"""Renders an audit result as HTML, Markdown, text, JUnit XML, a table or metrics."""
