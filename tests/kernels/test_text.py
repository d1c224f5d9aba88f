"""The operators on strings, and the others that onnx.reference has too, against ONNX Runtime."""

import itertools
import locale

import numpy as np
import pytest
from single_nodes import Node, f32, i64, operator_of, reseed, texts, whole

SENTENCES = texts([["The café, isn't  it?", ""], [" a1 bb_b  ab,,abc ", "日本語 テキスト"]])
WORDS = texts(["The", "Straße É İ ΑΣ ǆ ᾳ", "a the b", "", "THE", "é"])
reseed()
CASES = [
    Node("StringConcat", SENTENCES, texts(["!", "é "])),
    Node("StringConcat", texts("a"), texts("b")),
    Node("MelWeightMatrix", i64(80), i64(400), i64(16000), f32(0), f32(8000)),
    Node("MelWeightMatrix", i64(8), i64(64), i64(8000), f32(20), f32(3800), output_datatype=11),
]
for pattern in (r"[\w ,?']*", r"[\p{L} ]+", r"[[:alnum:][:punct:] ]+", r"(?i)the.*", r".{8}"):
    CASES.append(Node("RegexFullMatch", SENTENCES, pattern=pattern))
for delimiter, limit in itertools.product(
    ({}, {"delimiter": ","}, {"delimiter": "  "}), ({}, {"maxsplit": 0}, {"maxsplit": 2})
):
    CASES.append(Node("StringSplit", SENTENCES, outputs=2, **delimiter, **limit))
for action, sensitive, name in itertools.product(("NONE", "LOWER", "UPPER"), (0, 1), ("C", "C.UTF-8")):
    options = {"case_change_action": action, "is_case_sensitive": sensitive, "locale": name}
    CASES.append(Node("StringNormalizer", WORDS, stopwords=["the", "É"], **options))
    CASES.append(Node("StringNormalizer", texts([["the"]]), stopwords=["the"], **options))

SPLITTERS = [{"tokenexp": pattern} for pattern in (r"[a-zA-Z0-9_]+", r"\b\w\w+\b", r"a|ab|abc", r"\S*", "z")]
SPLITTERS += [{"separators": patterns} for patterns in ([" "], [",", r"\s+"], ["a|ab"])]
for splitter, mark, shortest in itertools.product(SPLITTERS, (0, 1), (1, 3)):
    CASES.append(Node("com.microsoft.Tokenizer", SENTENCES, mark=mark, mincharnum=shortest, pad_value="#", **splitter))
for splitter, x in itertools.product([{"tokenexp": "."}, {"separators": [""]}], (SENTENCES[1], SENTENCES[:, :0])):
    CASES.append(Node("com.microsoft.Tokenizer", x, mark=1, mincharnum=1, pad_value="", **splitter))

POOL = [0, 1, 2, 0, 1, 2, 2, 1, 0, 0, 1, 2, 1, 1, 1]
for mode, (shortest, longest), skips in itertools.product(("TF", "IDF", "TFIDF"), [(1, 1), (1, 3), (2, 3)], (0, 2)):
    options = {"mode": mode, "min_gram_length": shortest, "max_gram_length": longest, "max_skip_count": skips}
    options |= {"ngram_counts": [0, 3, 9], "ngram_indexes": list(range(8)), "weights": np.linspace(1, 2, 8).tolist()}
    tokens = whole(4, 3, 30, dtype=np.int64)
    CASES.append(Node("TfIdfVectorizer", tokens, pool_int64s=POOL, **options))
    CASES.append(Node("TfIdfVectorizer", tokens[0, :2].astype(np.int32), pool_int64s=POOL, **options))
    CASES.append(
        Node("TfIdfVectorizer", tokens.astype(str).astype(object), pool_strings=list(map(str, POOL)), **options)
    )


@pytest.mark.parametrize("node", CASES, ids=operator_of)
def test_agrees_with_onnxruntime(node):
    node.assert_agrees()


def test_a_weight_belongs_to_its_gram_in_the_pool():
    grams = {"ngram_counts": [0], "ngram_indexes": [1, 0], "pool_int64s": [1, 2], "weights": [10.0, 100.0]}
    node = Node(
        "TfIdfVectorizer", i64([1, 1, 2]), mode="TFIDF", min_gram_length=1, max_gram_length=1, max_skip_count=0, **grams
    )
    assert node.run()[0].tolist() == [100, 20]


def test_a_locale_is_obeyed_and_not_set():
    before = locale.setlocale(locale.LC_ALL)
    (y,) = Node("StringNormalizer", texts(["izmir"]), case_change_action="UPPER", locale="tr_TR.UTF-8").run()
    assert (y.tolist(), locale.setlocale(locale.LC_ALL)) == (["İZMİR"], before)
