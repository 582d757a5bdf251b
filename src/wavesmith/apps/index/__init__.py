"""The INDEX folder: an archive's vectors, made once and kept in step with the archive."""
