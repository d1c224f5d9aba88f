"""Operators on text."""

from __future__ import annotations

from typing import Any

from shapecheck.solver import Solver, Tensor, codes, rule
from shapecheck.symbolic import maximum


def _rows(s: Solver, x: Tensor) -> list[Any]:
    """The leading axis of a matrix; nothing for a vector."""
    s.require(x.rank <= 2, "a vector or matrix, not {}", x.shape, code=codes.RANK_MISMATCH)
    return [*x.shape[:-1]]


@rule("StringNormalizer")
def string_normalizer(s: Solver, x: Tensor, *, stopwords: tuple[str, ...] = ()) -> list[Any]:
    s.same_rank(x, s.output)
    s.min_rank(x, 1)
    rows = _rows(s, x)
    s.equal(rows, [1] * len(rows), "counts of rows")
    most = s.simplify(maximum(x.shape[-1], 1))  # where no word is left, one empty string is
    return [*rows, s.fresh("words", 1, most) if stopwords and most != 1 else most]


@rule("StringSplit")
def string_split(s: Solver, x: Tensor, *, maxsplit: int = -1) -> None:
    pieces, counts = s.outputs
    s.equal(counts.shape, x.shape)
    s.equal(pieces.shape, [*x.shape, s.fresh("pieces", 0, maxsplit + 1 if maxsplit >= 0 else None)])


@rule("TfIdfVectorizer")
def tf_idf(s: Solver, x: Tensor, *, mode: str, ngram_indexes: tuple[int, ...]) -> list[Any]:
    s.valid(mode in ("TF", "IDF", "TFIDF"), "the mode TF, IDF or TFIDF, not {}", repr(mode))
    s.valid(min(ngram_indexes, default=-1) >= 0, "ngram_indexes, none of them negative")
    return [*_rows(s, x), max(ngram_indexes) + 1]
