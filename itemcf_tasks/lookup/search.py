"""Finds items by the words of their titles, whatever the case, the accents and the punctuation."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from itemcf_tasks.arrays import Array

_ACCENTS = r"[\x{0300}-\x{036f}]"
_APOSTROPHES = r"['`\x{00b4}\x{02bc}\x{2018}\x{2019}]"
_BETWEEN_WORDS = r"[\p{P}\p{Z}\s]+"
_CLOSING_BRACKETS = r"(\s*\([^()]*\))+\s*$"  # such as a film's year
# Unicode does not split these letters into a plain letter and an accent.
_PLAIN_LETTERS = {"ß": "ss", "æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "\u0131": "i", "ς": "\u03c3"}


def fold(texts: pa.Array) -> pa.Array:
    """Each text as its words in lower case, without accents or apostrophes, and with a space around each word."""
    texts = pc.replace_substring_regex(texts, _APOSTROPHES, "")
    texts = pc.utf8_lower(pc.utf8_normalize(texts, "NFKD"))
    texts = pc.replace_substring_regex(texts, _ACCENTS, "")
    for letter, plain in _PLAIN_LETTERS.items():
        texts = pc.replace_substring(texts, letter, plain)
    padded = pc.binary_join_element_wise(" ", texts, " ", "")
    return pc.replace_substring_regex(padded, _BETWEEN_WORDS, " ")


class TitleSearch:
    """Searches the titles of one run. `titles` has one for each item number, or null."""

    def __init__(self, titles: pa.Array) -> None:
        self._titles = titles

    def find(self, text: str) -> Array:
        """The numbers of the items whose titles hold all the words of the text.

        Exact titles come first, then titles with the whole words, and then those where a word is part of a longer one.
        Each group is in order of number, which puts the most popular first. A blank text finds every item.
        """
        if not text.strip():
            return np.arange(len(self._titles))
        words = fold(pa.array([text]))[0].as_py().split()
        if not words:  # The text is all punctuation, as a few titles are.
            return np.flatnonzero(_holds_all(self._titles, [text.strip()]))

        numbers = np.flatnonzero(_holds_all(self._folded, words))
        folded = self._folded.take(numbers)
        has_whole_words = _holds_all(folded, [f" {word} " for word in words])
        is_exact = _has_only(folded, words) | _has_only(self._folded_names.take(numbers), words)
        return numbers[np.lexsort((~has_whole_words, ~is_exact))]

    @cached_property
    def _folded(self) -> pa.Array:
        return fold(self._titles)

    @cached_property
    def _folded_names(self) -> pa.Array:
        return fold(pc.replace_substring_regex(self._titles, _CLOSING_BRACKETS, ""))


def _holds_all(texts: pa.Array, parts: list[str]) -> Array:
    holds = np.ones(len(texts), bool)
    for part in parts:
        holds &= np.asarray(pc.match_substring(texts, part).fill_null(False))
    return holds


def _has_only(folded: pa.Array, words: list[str]) -> Array:
    """Whether each text is just these words. Their order is free, so that "Matrix, The" is "the matrix"."""
    has_same_length = np.asarray(pc.utf8_length(folded)) == len(f" {' '.join(words)} ")
    return has_same_length & _holds_all(folded, [f" {word} " for word in words])
