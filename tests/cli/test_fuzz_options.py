"""Seeded nonsense as flags and configuration. SHAPECHECK_FUZZ sets how many of each."""

import json
import os
import random
from pathlib import Path

COUNT = int(os.environ.get("SHAPECHECK_FUZZ", 250))
NAMES = ["x", "y", "w", "n", "m", "new", "", "a=b", "é"]
SIZES = [
    "0",
    "1",
    "4",
    "7",
    "-1",
    "n",
    "m",
    "k",
    "?",
    "2*n",
    "n//0",
    "n%m",
    "min(n,3)",
    "n-9",
    str(2**63 - 1),
    "9" * 30,
]
NOISE = [*"=,.:()[]*/-+<>'\" \\\n\x1b\0", "..", "**", "...", " if ", " and ", "1e9", "float32", "lambda", "²", "\udcff"]
KEYS = ["shapes", "dims", "supports", "expect", "assume", "ignore", "strict", "exclude", "models", "optional", "rules"]
GLOBS = ["*.onnx", "**", "model.onnx", "**/*", "[", "", "/", ".", "a/../b", "*" * 40 + "z"]
GRAPH = "g (float[n, m] x, float[4, 2] w) => (float[n, 2] y) { y = MatMul(x, w) }"


def damaged(rng, text):
    while rng.random() < 0.3:
        at = rng.randint(0, len(text))
        text = text[:at] + rng.choice([*NOISE, ""]) + text[at + rng.randint(0, 2) :]
    return text


def value_for(rng, key):
    a, b = rng.choices(SIZES, k=2)
    values = {
        "shapes": ",".join(rng.choices(SIZES, k=rng.randint(0, 3))),
        "supports": f"{a}..{b}",
        "expect": f"{a},{b}:float32",
        "assume": f"{a} {rng.choice(['<=', '==', '!=', '>'])} {b}",
        "ignore": "frozen-axis",
        "memory": f"{a}{rng.choice(['', 'GiB', 'kB'])}",
    }
    return damaged(rng, values.get(key, a))


def random_flags(rng):
    is_cost = rng.random() < 0.25
    words = ["cost", "--memory", value_for(rng, "memory"), "--solve", rng.choice(NAMES)] if is_cost else []
    for flag in rng.choices(
        ["shape", "dim", "assume", "supports", "expect", "ignore", "filter"][: 3 if is_cost else 7], k=2
    ):
        names = {"shape": NAMES[:3], "expect": NAMES[:3], "dim": NAMES[3:5], "supports": NAMES[3:5]}.get(flag)
        name = f"{rng.choice(names if rng.random() < 0.8 else NAMES)}=" if names else ""
        words += [damaged(rng, f"--{flag}") if rng.random() < 0.1 else f"--{flag}"]
        words += [name + value_for(rng, "shapes" if flag == "shape" else flag)]
    return words


def random_toml(rng, key, depth=0):
    if rng.random() < 0.15 or depth > 3:
        return rng.choice(["true", "1", "-5", "1.5", "[]", "{}", "[1, 2]", "[[1]]", '[1, "n"]', "1979-05-27", '"x"'])
    if key in ("strict", "optional"):
        return "true"
    if key in ("assume", "ignore", "exclude", "rules"):
        return json.dumps([rng.choice(GLOBS) if key == "exclude" else value_for(rng, key)])
    if key == "models":
        inner = rng.choice(KEYS)
        return f"{{ {json.dumps(rng.choice(GLOBS))} = {{ {inner} = {random_toml(rng, inner, depth + 1)} }} }}"
    return f"{{ {json.dumps(rng.choice(NAMES))} = {json.dumps(value_for(rng, key))} }}"


def is_orderly(done):
    """A cause goes with status 2 and with no other, and none is a fault of ours."""
    causes = done.err.splitlines()
    is_plain = all(cause.startswith("shapecheck: ") and "a fault in" not in cause for cause in causes)
    return is_plain and done.status in ((2,) if causes else (0, 1))


def test_flags(command, model):
    path, statuses = model(GRAPH), set()
    for seed in range(COUNT):
        words = [word.replace("\0", "") for word in random_flags(random.Random(seed))]  # no shell can pass one
        done = command(*words, path)
        assert is_orderly(done), (seed, words, done.err)
        statuses.add(done.status)
    assert statuses == {0, 1, 2}


def test_configuration(command, model):
    path, statuses = model(GRAPH), set()
    for seed in range(COUNT):
        rng = random.Random(seed)
        text = damaged(
            rng, "\n".join(f"{key} = {random_toml(rng, key)}" for key in rng.sample(KEYS, rng.randint(1, 2)))
        )
        Path("shapecheck.toml").write_text(text, "utf-8", "surrogateescape")
        done = command(rng.choice([path, "."]))
        assert is_orderly(done), (seed, text, done.err)
        statuses.add(done.status)
    assert statuses == {0, 1, 2}
