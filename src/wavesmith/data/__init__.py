"""Finding recordings and their labels, and caching their samples."""
