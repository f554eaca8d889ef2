"""Which cases to run: combinations of an operation's options, each with an id and a seed."""
