"""What is measured of a function, how far it may be from the expected value, and where it is not."""
