"""Shamir sharing in Python's integers, from the definitions, with no code of the tuned path."""

import itertools
import math

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

P = 2**31 - 1


def stream_words(seed, nonce, count):
    counter = nonce.to_bytes(12, "big") + (2).to_bytes(4, "big")
    stream = Cipher(algorithms.AES(seed), modes.CTR(counter)).encryptor().update(bytes(4 * count))
    return [int.from_bytes(stream[i : i + 4], "little") % 2**31 for i in range(0, len(stream), 4)]


def pad(seed, count):
    return [
        word if word != P else next(other for other in stream_words(seed, position + 1, 8) if other != P)
        for position, word in enumerate(stream_words(seed, 0, count))
    ]


def polynomials(secret, seeds, threshold, rsus):
    """For each value, the coefficients of f(X) = c + sum of r_A * g_A(X), lowest first."""
    result = [[value % P] + [0] * (threshold - 1) for value in secret]
    for members, seed in zip(itertools.combinations(range(1, rsus + 1), threshold - 1), seeds, strict=True):
        g = [1]
        for a in members:  # Multiply by (a - X) / a.
            g = [(same - lower * pow(a, -1, P)) % P for same, lower in zip([*g, 0], [0, *g], strict=True)]
        for coefficients, r in zip(result, pad(seed, len(secret)), strict=True):
            for power in range(1, threshold):
                coefficients[power] = (coefficients[power] + r * g[power]) % P
    return result


def evaluate(coefficients, x):
    return sum(coefficient * x**power for power, coefficient in enumerate(coefficients)) % P


def secret_from(points):
    return (
        sum(
            y * math.prod(other * pow(other - x, -1, P) for other in points if other != x)
            for x, y in points.items()
        )
        % P
    )
