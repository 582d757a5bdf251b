"""Copies of a run's records for TensorBoard and MLflow."""
