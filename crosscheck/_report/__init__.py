"""What a run found, and its forms: text, JSON and HTML."""
