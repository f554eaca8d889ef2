"""These helpers are plain tensor operations, and any layer of the port may use them."""
