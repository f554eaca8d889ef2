"""Reading the files that users bring: arrays and images."""
