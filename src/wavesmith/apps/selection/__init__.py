"""The preset auto: trying several models on the user's data, and blending the best."""
