"""Operators on strings, which are NumPy arrays of objects on every backend."""

from __future__ import annotations

import functools
import itertools
import re
import string
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from shapecheck.kernels.arrays import Array, Ints, Setting
from shapecheck.kernels.registry import Table, kernel


def token_table(rows: Sequence[Sequence[str]], shape: Ints, padding: str) -> Array:
    """A tensor of this shape with one more axis, as long as the longest of the rows."""
    table = np.full((len(rows), max(map(len, rows), default=0)), padding, object)
    for index, row in enumerate(rows):
        table[index, : len(row)] = row
    return table.reshape((*shape, table.shape[1]))


@functools.lru_cache(maxsize=256)
def expression(pattern: str, *, longest_match: bool = False) -> Any:
    """A pattern in RE2's syntax, for UTF-8 bytes. Python's own gives \\w and much else another meaning."""
    import re2

    options = re2.Options()
    options.longest_match, options.log_errors = longest_match, False
    return re2.compile(pattern.encode(), options)


@kernel("RegexFullMatch", host=True, foldable=False)
def regex_full_match(x: Array, *, pattern: str) -> Array:
    matches = [expression(pattern).fullmatch(text.encode()) is not None for text in x.flat]
    return np.array(matches, bool).reshape(x.shape)


@kernel("StringConcat", host=True, foldable=False)
def string_concat(a: Array, b: Array) -> Array:
    return np.asarray(a + b, object)


@kernel("StringSplit", host=True, foldable=False)
def string_split(x: Array, *, delimiter: str = "", maxsplit: int = -1) -> tuple[Array, Array]:
    def parts(text: str) -> list[str]:
        if delimiter:
            return text.split(delimiter, maxsplit) if text else []
        return [part.decode() for part in text.encode().strip().split(None, maxsplit)]  # at ASCII's whitespace

    rows = [parts(text) for text in x.flat]
    return token_table(rows, x.shape, ""), np.array([len(row) for row in rows], np.int64).reshape(x.shape)


def _in_case(text: str, case: str, locale: str) -> str:
    """Letter by letter, as the C library does it: the text keeps its length."""
    language = re.split("[-_.]", locale)[0]
    if locale in ("C", "POSIX"):
        letters = string.ascii_lowercase, string.ascii_uppercase
        return text.translate(str.maketrans(*letters if case == "UPPER" else letters[::-1]))
    if language in ("tr", "az"):
        text = text.replace("i", "İ") if case == "UPPER" else text.replace("I", "\N{LATIN SMALL LETTER DOTLESS I}")
    if case == "LOWER":
        return "".join(letter.lower()[0] for letter in text)
    return "".join(next(form for form in (letter.upper(), letter.title(), letter) if len(form) == 1) for letter in text)


@kernel("StringNormalizer", host=True, foldable=False)
def string_normalizer(
    x: Array,
    *,
    case_change_action: Literal["NONE", "LOWER", "UPPER"] = "NONE",
    is_case_sensitive: int = 0,
    locale: str = "en_US",
    stopwords: Sequence[str] = (),
) -> Array:
    def compared(text: str) -> str:
        return text if is_case_sensitive else _in_case(text, "LOWER", locale)

    stopped = set(map(compared, stopwords))
    kept = [text for text in x.flat if compared(text) not in stopped]
    if case_change_action != "NONE":
        kept = [_in_case(text, case_change_action, locale) for text in kept]
    return np.array(kept or [""], object).reshape((*x.shape[:-1], -1))


def _positions(ordered: Array, wanted: Array) -> Array:
    """Where each wanted element is in a sorted vector, or -1."""
    if not ordered.size:
        return np.full(wanted.shape, -1)
    positions = np.searchsorted(ordered, wanted).clip(max=ordered.size - 1)
    return np.where(ordered[positions] == wanted, positions, -1)


def _as_keys(grams: Array) -> Array:
    """Each row of numbers as one element that can be sorted and compared."""
    return np.ascontiguousarray(grams, np.int64).view(f"V{8 * grams.shape[-1]}")[..., 0]


def _prepare_grams(
    *,
    max_gram_length: int,
    max_skip_count: int,
    min_gram_length: int,
    mode: Literal["TF", "IDF", "TFIDF"],
    ngram_counts: Ints,
    ngram_indexes: Table,
    pool_int64s: Table = None,
    pool_strings: Table = None,
    weights: Table = None,
) -> dict[str, Setting]:
    """A gram becomes a row of its tokens' numbers, from 1, filled up with 0. The rows are sorted, to be searched."""
    vocabulary, tokens = np.unique(pool_int64s if pool_strings is None else pool_strings, return_inverse=True)
    by_length = (tokens[start:end] + 1 for start, end in itertools.pairwise([*ngram_counts, tokens.size]))
    grams = np.concatenate(
        [np.pad(part.reshape(-1, n), [(0, 0), (0, len(ngram_counts) - n)]) for n, part in enumerate(by_length, 1)]
    )
    order = np.argsort(_as_keys(grams), kind="stable")
    gains = np.ones(ngram_indexes.max() + 1, np.float32)
    if weights is not None and weights.size and mode != "TF":
        gains[ngram_indexes] = weights
    return {
        "vocabulary": vocabulary,
        "grams": grams[order],
        "columns": ngram_indexes[order],
        "gains": gains,
        "lengths": tuple(range(min_gram_length, min(max_gram_length, len(ngram_counts)) + 1)),
        "max_skip_count": max_skip_count,
        "counts_once": mode == "IDF",
    }


@kernel("TfIdfVectorizer", host=True, foldable=False, prepare=_prepare_grams)
def tf_idf(
    x: Array,
    *,
    vocabulary: Array,
    grams: Array,
    columns: Array,
    gains: Array,
    lengths: Ints,
    max_skip_count: int,
    counts_once: bool,
) -> Array:
    tokens = _positions(vocabulary, np.atleast_2d(x))
    tokens = np.where(tokens < 0, -1, tokens + 1)
    counts = np.zeros((len(tokens), gains.size), np.float32)
    for length in lengths:
        for stride in range(1, 2 if length == 1 else min(max_skip_count + 2, tokens.shape[1])):
            places = np.arange(tokens.shape[1] - (length - 1) * stride)[:, None] + np.arange(length) * stride
            seen = np.pad(tokens[:, places], [(0, 0), (0, 0), (0, grams.shape[1] - length)])
            found = _positions(_as_keys(grams), _as_keys(seen))
            np.add.at(counts, (np.nonzero(found >= 0)[0], columns[found[found >= 0]]), 1)
    return ((counts > 0 if counts_once else counts) * gains).reshape((*x.shape[:-1], gains.size))
