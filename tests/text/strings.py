"""Seeded strings that mix scripts, accents, emoji, controls, odd spaces and special tokens."""

import random
import unicodedata

from tests.text.cases import STORY


def _between(*bounds):
    ranges = zip(bounds[::2], bounds[1::2], strict=True)
    return [chr(code) for low, high in ranges for code in range(low, high + 1)]


def _is_assigned(character):
    return unicodedata.category(character) not in ("Cn", "Cs", "Co")


# Python's tables are no newer than the ICU of the same system.
ASSIGNED = [c for c in _between(0, 0x3134F, 0xE0000, 0xE01EF) if _is_assigned(c)]
ALPHABETS = [
    _between(0x20, 0x7E),
    _between(0xA0, 0x24F, 0x1E00, 0x1EFF),
    _between(0x391, 0x3A1, 0x3A3, 0x3CE, 0x400, 0x45F),
    _between(0x5D0, 0x5EA, 0x621, 0x655, 0x905, 0x94D, 0xE01, 0xE3A),
    _between(0x3041, 0x3096, 0x3099, 0x30FF, 0x4E00, 0x4FFF, 0x2B810, 0x2B81D, 0x2B820, 0x2B930),
    _between(0x1100, 0x1112, 0x1161, 0x1175, 0x11A8, 0x11C2, 0xAC00, 0xAC80),
    [*"aeoAEOsn", *_between(0x300, 0x32F)],
    [
        *_between(0x1F600, 0x1F64F, 0x1F1E6, 0x1F1FF, 0x1F3FB, 0x1F3FF, 0x1F970, 0x1F97F),
        *"\u200d\ufe0f\u2764" * 20,
    ],
    _between(
        0,
        0x1F,
        0x7F,
        0x9F,
        0x200B,
        0x200F,
        0x202A,
        0x202E,
        0xE000,
        0xE002,
        0xFEFF,
        0xFEFF,
        0xFFFD,
        0xFFFF,
    ),
    _between(0xFF01, 0xFF9F, 0xFB00, 0xFB06, 0x2150, 0x2182, 0x3300, 0x3320, 0xFDFA, 0xFDFB),
    [*"0123456789.,$^`'"],
    ASSIGNED,
]
SPACES = [
    *" " * 12,
    "",
    "",
    "  ",
    "   ",
    " " * 9,
    "\r\n",
    *"\t\n\x0b\x0c\x85\xa0\u1680\u2003\u2028\u202f\u3000\u2581",
]
WORDS = [
    *STORY.split(),
    "don't",
    "we're",
    "I'LL",
    "\u039f\u0394\u039f\u03a3",
    "\u0130stanbul",
    "Stra\xdfe",
    "##ing",
    "Fjordline",
]
SPECIALS = [
    "[CLS]",
    "[SEP]",
    "[sep]",
    "[MASK]",
    "[UNK]",
    "[unused1]",
    "<s>",
    "</s>",
    "<pad>",
    "<unk>",
    "<mask>",
    "|||EMAIL_ADDRESS|||",
]


def _piece(chance):
    roll = chance.random()
    if roll < 0.35:
        return chance.choice(WORDS)
    if roll < 0.43:
        return chance.choice(SPECIALS)
    alphabet = chance.choice(ALPHABETS)
    if roll < 0.45:
        return chance.choice(alphabet) * chance.choice([2, 3, 7, 99, 101])
    return "".join(chance.choices(alphabet, k=chance.randint(1, 6)))


def seeded_strings(count, seed=0, most_pieces=8):
    chance = random.Random(seed)
    return [
        "".join(
            chance.choice(SPACES) + _piece(chance) for _ in range(chance.randint(0, most_pieces))
        )
        + chance.choice(["", "", " "])
        for _ in range(count)
    ]
