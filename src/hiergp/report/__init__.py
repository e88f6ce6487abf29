"""From tables and figures to text and HTML."""
