"""Bases as letters, and as the numbers 1 to 4."""

import numpy as np

_LETTERS = np.frombuffer(b"NACGT", np.uint8)


def reverse_complement(letters: str) -> str:
    return letters.translate(str.maketrans("ACGT", "TGCA"))[::-1]


def as_letters(bases: np.ndarray) -> str:
    return _LETTERS[bases].tobytes().decode()


def as_bases(letters: str) -> np.ndarray:
    """A, C, G and T are 1 to 4, and anything else is 0."""
    numbers = np.zeros(256, np.uint8)
    numbers[_LETTERS] = np.arange(5)
    return numbers[np.frombuffer(letters.encode(), np.uint8)]
