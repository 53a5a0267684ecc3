"""Getting runtimes and models from the network, and keeping them for use without it."""
