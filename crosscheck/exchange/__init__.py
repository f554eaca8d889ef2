"""Cases and results as files, for ports in other languages. docs/formats.md defines them."""
