"""What the public functions share: checks, masks and splines."""
