"""Random damage to a model, in its bytes or in any field."""

import contextlib

import onnx

NUMBERS = [0, 1, -1, 2, 3, -2, 4, 7, 9, 64, 2**31 - 1, -(2**31), 2**63 - 1, -(2**63), 10**12]
OPERATORS = sorted({schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain})


def _fields(message):
    for field, value in message.ListFields():
        yield message, field, value
        for item in (value if hasattr(value, "extend") else [value]) if field.message_type else []:
            yield from _fields(item)


def _other(field, value, names, rng):
    if field.name == "op_type":
        return rng.choice(OPERATORS)
    if isinstance(value, bytes):
        return rng.choice([value[:-1], value * 2, rng.randbytes(len(value)), bytes(len(value))])
    if isinstance(value, float):
        return rng.choice([0.0, -1.0, 0.3, 1e30, float("inf"), float("nan")])
    return rng.choice(names) if isinstance(value, str) else rng.choice([*NUMBERS, value + 1, value - 1])


def damaged(model, rng):
    if rng.random() < 0.25:
        data = bytearray(model.SerializeToString())
        for _ in range(rng.randrange(1, 4)):
            data[rng.randrange(len(data))] = rng.randrange(256)
        return bytes(data)
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    fields = list(_fields(copy))
    names = ["", *[name for node in copy.graph.node for name in [*node.input, *node.output]]]
    for message, field, value in rng.sample(fields, min(rng.randrange(1, 4), len(fields))):
        with contextlib.suppress(ValueError, IndexError):  # a number that the field cannot hold
            if rng.random() < 0.15 or (field.message_type and not hasattr(value, "extend")):
                message.ClearField(field.name)
            elif not hasattr(value, "extend"):
                setattr(message, field.name, _other(field, value, names, rng))
            elif field.message_type or rng.random() < 0.3:
                value.append(rng.choice(value)) if rng.random() < 0.5 else value.pop()
            else:
                position = rng.randrange(len(value))
                value[position] = _other(field, value[position], names, rng)
    return copy.SerializeToString()
