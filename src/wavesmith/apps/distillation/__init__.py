"""A teacher labels the user's other recordings, and a small student learns from them."""
