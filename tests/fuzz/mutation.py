"""Flipping bytes mostly breaks a text's syntax. Swapping whole values reaches the code behind the syntax."""

import random
import re

_NUMBERS = b"0 -1 1 2 0.5 -0.0 1e-320 3e38 1e39 1e308 1e999 4294967296 9223372036854775807 NaN nan".split()
_TEXTS = [*rb'"" "." "\u0000" "\ud800" "\n" "-1" "nan"'.split(), b'"' + b"n" * 300 + b'"']
_OTHERS = [*b"null true [] {} [[]] [{}] [null] 2001-13-45".split(), b"9" * 400, b"[" * 1200 + b"]" * 1200]
_KINDS = [
    (re.compile(rb"-?\d[\d.e-]*"), _NUMBERS),
    (re.compile(rb'"[^"\n]*"'), _TEXTS),
    (re.compile(rb"\[[^\[\]]*\]|\{[^{}]*\}|true|false|null|<[^<>]*/>"), _OTHERS),
]


def swap_a_value(content, seed):
    """With an odd one of its kind or of any, or another from the text. None leaves this turn to libFuzzer."""
    dice = random.Random(seed)
    pattern, alike = dice.choice(_KINDS)
    if dice.random() < 0.25 or not (values := list(pattern.finditer(content))):
        return None
    victim = dice.choice(values)
    other = dice.choice(dice.choice([alike, _NUMBERS + _TEXTS + _OTHERS, [value[0] for value in values]]))
    return content[: victim.start()] + other + content[victim.end() :]
