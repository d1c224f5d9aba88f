"""Operators on text."""

from __future__ import annotations

from shapecheck.solver import Size, Solver, Tensor, codes, dtypes, rule
from shapecheck.symbolic import maximum


def _rows(s: Solver, x: Tensor) -> list[Size]:
    """The leading axis of a matrix; nothing for a vector."""
    s.require(x.rank <= 2, "a vector or matrix, not {}", x.shape, code=codes.RANK_MISMATCH)
    return [*x.shape[:-1]]


def check_pattern(s: Solver, pattern: str) -> None:
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        re2.compile(pattern.encode(), options)
    except re2.error:
        s.fail("a pattern in RE2's syntax, not {}", repr(pattern), code=codes.BAD_ATTRIBUTE)


@rule("RegexFullMatch")
def regex_full_match(s: Solver, x: Tensor, *, pattern: str | None = None) -> None:
    if pattern is None:
        s.runtime_refuses("a node without a pattern", on_load=True)
    else:
        check_pattern(s, pattern)
    s.equal(s.output.shape, x.shape)


@rule("StringNormalizer")
def string_normalizer(s: Solver, x: Tensor, *, stopwords: tuple[str, ...] = ()) -> list[Size]:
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


def _n_grams(s: Solver, pool: tuple[object, ...], starts: tuple[int, ...]) -> list[tuple[object, ...]]:
    grams = []
    for length, (start, end) in enumerate(zip(starts, (*starts[1:], len(pool))), 1):
        s.valid(0 <= start <= end and (end - start) % length == 0, "ngram_counts that cut its pool into whole n-grams")
        grams += [pool[first : first + length] for first in range(start, min(end, len(pool)), length)]
    return grams


@rule("TfIdfVectorizer")
def tf_idf(
    s: Solver,
    x: Tensor,
    *,
    min_gram_length: int,
    max_gram_length: int,
    max_skip_count: int,
    ngram_counts: tuple[int, ...],
    ngram_indexes: tuple[int, ...],
    pool_int64s: tuple[int, ...] = (),
    pool_strings: tuple[str, ...] = (),
    weights: tuple[float, ...] = (),
) -> list[Size]:
    s.valid(bool(pool_int64s) != bool(pool_strings), "either pool_int64s or pool_strings")
    s.valid(1 <= min_gram_length <= max_gram_length, "gram lengths from 1 on, the least first")
    s.valid(max_skip_count >= 0, "a max_skip_count that is not negative")
    s.valid(len(weights) in (0, len(ngram_indexes)), "a weight for each of its ngram_indexes")
    s.valid(bool(pool_strings) == (x.dtype == dtypes.STRING) or not x.dtype, "a pool of the type of its input")
    grams = _n_grams(s, pool_int64s or pool_strings, ngram_counts)
    s.valid(len(grams) <= len(ngram_indexes), "ngram_indexes for each of its {} n-grams", len(grams))
    used = [gram for gram in grams if min_gram_length <= len(gram) <= max_gram_length]
    if len(set(used)) < len(used):
        s.runtime_refuses("an n-gram that is twice in its pool", on_load=True)
    if max_gram_length > len(ngram_counts):
        s.runtime_refuses("a max_gram_length past its ngram_counts", on_load=True)
    s.valid(min(ngram_indexes, default=-1) >= 0, "ngram_indexes, none of them negative")
    return [*_rows(s, x), max(ngram_indexes) + 1]
