"""Writing a model as one ONNX file, and proving that the file does what the model does."""
