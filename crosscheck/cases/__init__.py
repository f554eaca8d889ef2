"""Cases as data: options, the combinations of them that are run, and the pixels and points they run on."""
