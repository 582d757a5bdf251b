"""`label`: from reads and their calls to a training folder."""
