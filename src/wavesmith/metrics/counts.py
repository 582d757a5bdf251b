"""Square tables of counts, such as confusion matrices, in a form whose size does not grow with the square."""

from typing import Any

import numpy as np

_MOST_DENSE_ROWS = 40

StoredCounts = list[list[int]] | dict[str, Any]
"""Rows; or for a large table its `size`, and as `cells` the row, column and count of those that are not 0."""


def stored_counts(table: np.ndarray) -> StoredCounts:
    if len(table) <= _MOST_DENSE_ROWS:
        return table.tolist()
    rows, columns = table.nonzero()
    return {"size": len(table), "cells": np.stack([rows, columns, table[rows, columns]], 1).tolist()}


def dense_counts(stored: StoredCounts) -> np.ndarray:
    if isinstance(stored, list):
        return np.array(stored, int)
    table = np.zeros((stored["size"], stored["size"]), int)
    rows, columns, counts = np.array(stored["cells"], int).reshape(-1, 3).T
    table[rows, columns] = counts
    return table


def for_storage(metrics: dict[str, Any]) -> dict[str, Any]:
    if "confusion" not in metrics:
        return metrics
    return metrics | {"confusion": stored_counts(dense_counts(metrics["confusion"]))}


def for_callers(metrics: dict[str, Any]) -> dict[str, Any]:
    if "confusion" not in metrics:
        return metrics
    return metrics | {"confusion": dense_counts(metrics["confusion"]).tolist()}
