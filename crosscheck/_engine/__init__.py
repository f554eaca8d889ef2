"""Runs cases: the oracle, the functions under test, and the one pipeline that compares them."""
