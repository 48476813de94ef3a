"""The files that git tracks, read from .git/index. The portal has no git to ask, and may not run one on an upload."""

import struct
from collections.abc import Iterator

from jobdeck.uploads import limits

_STAT_BYTES = 40
_EXTENDED = 0x4000
_NAME_LENGTH = 0xFFF


def tracked_paths(index: bytes) -> set[str]:
    """None of an index that cannot be read. It does not say whether its hashes are SHA-1 or SHA-256."""
    for hash_bytes in (20, 32):
        try:
            return set(_paths(index, hash_bytes))
        except (ValueError, IndexError, struct.error):
            continue
    return set()


def _paths(index: bytes, hash_bytes: int) -> Iterator[str]:
    signature, version, count = struct.unpack_from(">4sII", index)
    if signature != b"DIRC" or version not in (2, 3, 4) or count > limits.MAX_LISTED:
        raise ValueError
    start, name, total = 12, b"", 0
    for _ in range(count):
        at = start + _STAT_BYTES + hash_bytes
        [flags] = struct.unpack_from(">H", index, at)
        at += 4 if flags & _EXTENDED else 2
        shared = b""
        if version == 4:  # a name begins with the one before, less this many bytes
            dropped = index[at] & 0x7F
            while index[at] & 0x80 and dropped <= len(name):
                at += 1
                dropped = (dropped + 1) << 7 | index[at] & 0x7F
            shared, at = name[: len(name) - dropped], at + 1
        end = index.index(b"\0", at)
        name = shared + index[at:end]
        total += len(name)
        if not name or flags & _NAME_LENGTH != len(name) or total > limits.MAX_LIST_BYTES:
            raise ValueError
        start = end + 1 if version == 4 else start + (end - start) // 8 * 8 + 8
        yield name.decode(errors="surrogateescape")
