"""One package for each runtime, and the parts that they are built from."""
