"""Numbers that stand for things, the same in every process."""

from hashlib import blake2b


def number_for(content: bytes) -> int:
    """It fits a signed 64-bit integer."""
    return int.from_bytes(blake2b(content, digest_size=8).digest(), signed=True)
