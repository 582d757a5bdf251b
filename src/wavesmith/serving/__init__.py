"""A model, or a gallery, behind HTTP."""
