"""Encoding, scaling and selecting features."""

from __future__ import annotations

from shapecheck.solver import Fact, MapFact, SequenceFact, Size, Solver, Tensor, Unknown, codes, dtypes, rule
from shapecheck.symbolic import Expr
from shapecheck_rules.elements import require_data
from shapecheck_rules.ml import DOMAIN, one_list, rows_and_features

_LISTS = {"strings": dtypes.STRING, "int64s": dtypes.INT64, "floats": dtypes.FLOAT}
_CASTS = {"TO_FLOAT": dtypes.FLOAT, "TO_STRING": dtypes.STRING, "TO_INT64": dtypes.INT64}


@rule("Binarizer", domain=DOMAIN)
def binarizer(s: Solver, x: Tensor) -> None:
    s.equal(s.output.shape, x.shape)


@rule("Imputer", domain=DOMAIN)
def imputer(s: Solver, x: Tensor) -> None:
    name, _ = one_list(s, "imputed_value_floats", "imputed_value_int64s")
    s.dtype(x, *((dtypes.FLOAT, dtypes.DOUBLE) if name.endswith("floats") else dtypes.INDICES))
    s.equal(s.output.shape, x.shape)
    s.min_rank(x, 1)


@rule("Normalizer", domain=DOMAIN)
def normalizer(s: Solver, x: Tensor) -> None:
    s.equal(s.output.shape, x.shape)
    rows_and_features(s, x)


@rule("Scaler", domain=DOMAIN)
def scaler(s: Solver, x: Tensor, *, scale: tuple[float, ...] = (), offset: tuple[float, ...] = ()) -> None:
    s.valid(len(scale) == len(offset) > 0, "as many offsets ({}) as scales ({})", len(offset), len(scale))
    s.equal(s.output.shape, x.shape)
    s.min_rank(x, 1)
    if len(scale) > 1:
        s.equal(x.shape[:2][-1], len(scale), "counts of features and scales")


@rule("CategoryMapper", "LabelEncoder", domain=DOMAIN)
def category_mapper(
    s: Solver, x: Tensor, *, cats_strings: tuple[str, ...] = (), cats_int64s: tuple[int, ...] = ()
) -> None:
    s.valid(len(cats_strings) == len(cats_int64s), "as many cats_strings as cats_int64s")
    s.equal(s.output.shape, x.shape)
    for known, other in (x, s.output), (s.output, x):
        if known.dtype:
            s.dtype(other, dtypes.INT64 if known.dtype == dtypes.STRING else dtypes.STRING)


@rule("LabelEncoder", domain=DOMAIN, since=2)
def label_encoder(s: Solver, x: Tensor) -> None:
    counts = []
    for tensor, role in (x, "keys_"), (s.output, "values_"):
        name, entries = one_list(s, *[role + kind for kind in (*_LISTS, "tensor")])
        kind = name.removeprefix(role)
        table = s.fact_of(entries) if kind == "tensor" else Fact(_LISTS[kind], (len(entries),))
        s.dtype(tensor, table.dtype)
        counts.append(table.shape)
    if "default_tensor" in s.attributes:
        default = s.fact_of(s.attributes["default_tensor"])
        s.valid((default.dtype, default.shape) == (s.output.dtype, (1,)), "a default_tensor of one of its values' type")
    s.valid(counts[0] == counts[1], "as many values ({1}) as keys ({0})", *counts)
    s.equal(s.output.shape, x.shape)


@rule("OneHotEncoder", domain=DOMAIN)
def one_hot_encoder(s: Solver, x: Tensor, *, zeros: int = 1) -> None:
    _, categories = one_list(s, "cats_int64s", "cats_strings")
    s.equal(s.output.shape, [*x.shape, len(categories)])
    if not zeros:
        as_category = str if x.dtype == dtypes.STRING else int
        what = f"each element of {x.name!r} to be one of its categories"
        require_data(s, what, lambda data: {*map(as_category, data.ravel())} <= {*categories}, x)


@rule("ArrayFeatureExtractor", domain=DOMAIN)
def array_feature_extractor(s: Solver, x: Tensor, indices: Tensor) -> list[Size]:
    s.min_rank(x, 1)
    count = indices.size if indices.shape.known else Unknown()
    s.require(count >= 1, "an index")
    s.require_indices(indices, x.shape[-1], from_end=False)
    return [*(x.shape[:-1] or [1]), count]


@rule("FeatureVectorizer", domain=DOMAIN)
def feature_vectorizer(s: Solver, *parts: Tensor, inputdimensions: tuple[int, ...] = ()) -> list[Size]:
    s.valid(len(inputdimensions) == len(parts), "inputdimensions for {} inputs, not {}", len(parts), inputdimensions)
    s.valid(min(inputdimensions, default=0) >= 0, "inputdimensions that are not negative")
    rows = Unknown()
    for part in parts:
        if part.shape.known:
            s.equal(rows, 1 if s.min_rank(part, 1) == 1 else part.shape[0], "counts of rows")
    return [rows, sum(inputdimensions)]


def _map(s: Solver, x: Tensor) -> MapFact:
    if isinstance(x.container, MapFact):
        return x.container
    s.require(x.container is None, "{} to be a map", repr(x.name), code=codes.DTYPE_MISMATCH)
    return MapFact()


@rule("DictVectorizer", domain=DOMAIN)
def dict_vectorizer(s: Solver, x: Tensor) -> list[Size]:
    name, vocabulary = one_list(s, "int64_vocabulary", "string_vocabulary")
    key, element = _map(s, x)
    s.valid(key in (0, dtypes.BY_NAME[name.removesuffix("_vocabulary")]), "a vocabulary of the type of its keys")
    s.same_dtype(Tensor(x.name, element), s.output)
    return [1, len(vocabulary)]


@rule("CastMap", domain=DOMAIN)
def cast_map(
    s: Solver, x: Tensor, *, cast_to: str = "TO_FLOAT", map_form: str = "DENSE", max_map: int = 1
) -> list[Size]:
    s.valid(map_form == "DENSE" or max_map >= 1, "a max_map of 1 or more, not {}", max_map)
    if Tensor(x.name, _map(s, x)[1]).dtype == dtypes.STRING and cast_to != "TO_STRING":
        s.doubt("strings that spell numbers", of=[x])
    if map_form == "SPARSE":
        s.doubt("keys that are not negative", of=[x])
    s.dtype(s.output, _CASTS[cast_to])
    return [1, max_map if map_form == "SPARSE" else s.fresh("entries")]


@rule("ZipMap", domain=DOMAIN)
def zip_map(s: Solver, x: Tensor) -> None:
    name, labels = one_list(s, "classlabels_int64s", "classlabels_strings")
    rows, columns = rows_and_features(s, x)
    s.equal(columns, len(labels), "counts of scores and labels")
    entry = MapFact(_LISTS[name.removeprefix("classlabels_")], Fact(dtypes.FLOAT, ()))
    s.assign(s.output, SequenceFact(entry, rows if isinstance(rows, (int, Expr)) else None))
