"""One sample, worked by hand."""
