"""The encoders of current and their heads, in floats and in eight bits."""
