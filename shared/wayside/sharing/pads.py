"""A seed's AES-256-CTR stream, cut into uniform field elements."""

import secrets
from collections.abc import Iterator

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, CipherContext, algorithms, modes

from wayside.sharing.field import BLOCK, ELEMENT_BYTES, Elements, P, Unreduced, folded_product
from wayside.sharing.kernel import kernel, reads, writes

SEED_BYTES = 32

_ZEROS = memoryview(bytes(BLOCK * ELEMENT_BYTES))
_P = np.uint32(P)


def new_seed() -> bytes:
    return secrets.token_bytes(SEED_BYTES)


class Pad:
    """Element i is the low 31 bits of the stream's little-endian word i.

    The one such value that equals P is rejected and drawn again from the stream with nonce i + 1,
    so no other element moves and block sizes do not matter.
    """

    def __init__(self, seed: bytes) -> None:
        self._key = algorithms.AES256(seed)
        self._stream = self._stream_for(0)
        self._position = 0

    def fill(self, out: Elements) -> Elements:
        """Write the next `out.size` elements, at most a block."""
        if _clear_top_bits(self._next_words(out)):
            for index, element in self._redrawn(out):
                out[index] = element
        return out

    def add_to(self, total: Unreduced, factor: int, scratch: Elements) -> None:
        """total += factor * the next `scratch.size` elements, in one pass less than `fill` would take."""
        if _accumulate_low_bits(total, self._next_words(scratch), factor):
            for index, element in self._redrawn(scratch):  # P itself added nothing.
                total[index] += element * factor % P

    def subtract_from(self, values: Elements, scratch: Elements) -> None:
        """values -= the next elements. With no product to make, 32-bit lanes do."""
        if _subtract_low_bits(values, self._next_words(scratch)):
            for index, element in self._redrawn(scratch):
                values[index] = (int(values[index]) - element) % P

    def _next_words(self, out: Elements) -> Elements:
        self._stream.update_into(_ZEROS[: out.nbytes], out.data.cast("B"))
        self._position += out.size
        return out

    def _redrawn(self, words: Elements) -> Iterator[tuple[int, int]]:
        for index in np.flatnonzero(words & _P == _P).tolist():
            yield index, self._redraw(self._position - words.size + index)

    def _stream_for(self, nonce: int) -> CipherContext:
        """GCM is CTR from counter 2, and OpenSSL's GCM code is twice as fast as its CTR code."""
        return Cipher(self._key, modes.GCM(nonce.to_bytes(12, "big"))).encryptor()

    def _redraw(self, position: int) -> int:
        reserve = self._stream_for(position + 1)
        while (element := int.from_bytes(reserve.update(bytes(ELEMENT_BYTES)), "little") & P) == P:
            pass
        return element


@kernel(writes("uint32"))
def _clear_top_bits(words: Elements) -> bool:
    """Returns whether any word became P."""
    found = False
    for i in range(words.size):
        word = np.uint32(words[i] & _P)
        words[i] = word
        found |= word == _P
    return found


@kernel(writes("uint64"), reads("uint32"), "uint32")
def _accumulate_low_bits(total: Unreduced, words: Elements, factor: int) -> bool:
    """Returns whether any word's low bits were P."""
    found = False
    for i in range(words.size):
        word = np.uint32(words[i] & _P)
        total[i] += folded_product(word, factor)
        found |= word == _P
    return found


@kernel(writes("uint32"), reads("uint32"))
def _subtract_low_bits(values: Elements, words: Elements) -> bool:
    """Returns whether any word's low bits were P."""
    found = False
    for i in range(words.size):
        word = np.uint32(words[i] & _P)
        difference = np.uint32(values[i] - word)
        values[i] = min(difference, np.uint32(difference + _P))  # A negative one has wrapped to above P.
        found |= word == _P
    return found
