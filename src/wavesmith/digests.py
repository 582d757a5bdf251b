"""The short hash by which audio, data sets and weights are recognised."""

import hashlib


def digest(content: bytes) -> str:
    return new_hasher(content).hexdigest()


def new_hasher(content: bytes = b"") -> "hashlib.blake2b":
    return hashlib.blake2b(content, digest_size=8)
