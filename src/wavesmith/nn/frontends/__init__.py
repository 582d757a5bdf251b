"""Front ends, from samples to what an encoder reads."""
