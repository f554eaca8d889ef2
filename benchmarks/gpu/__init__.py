"""What runs on a GPU machine: the stages of `make gpu`, the benchmark and the sweep."""
