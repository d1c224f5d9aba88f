from pathlib import Path

import onnx
import pytest

import shapecheck


def test_report_shows_interface_tensors_and_conditions(command, model):
    done = command(model("encoder"))
    lines = done.lines
    assert (done.status, done.err) == (0, "")
    assert lines[0] == "inputs input_ids int64[batch, seq]"
    assert {"length int64[1] = [seq]", "outputs hidden float32[batch, seq, 16]"} <= set(lines)
    assert any(line.startswith("requires seq <= 512 add_positions") for line in lines)
    assert lines[-1] == "ok: 15 of 15 tensors resolved"


def test_large_graph_lists_tensors_only_when_asked(command, model):
    chain = " ".join(f"t{i + 1} = Relu(t{i})" for i in range(30))
    path = model(f"g (float[n] t0) => (float[n] t30) {{ {chain} }}")
    assert "t7" not in command(path).out
    assert "t7 " in command(path, "--all").out
    filtered = command(path, "--filter", "t1?").out
    assert "t17" in filtered and "t7" not in filtered
    assert command(path, "--filter", "t77").refused("did you mean 't7'")


def test_numbered_inputs_are_joined(command, model):
    inputs = ", ".join(f"float[n] past_{i}_key" for i in range(20))
    path = model(f"g ({inputs}) => (float[n] y) {{ y = Relu(past_0_key) }}")
    assert "past_{0..19}_key" in command(path).out
    assert "past_7_key" in command(path, "--all").out


def test_error_names_node_operands_and_source_line(command, model):
    proto = onnx.load(path := model("clash"))
    proto.graph.node[0].metadata_props.add(key="pkg.torch.onnx.stack_trace", value='File "net.py", line 12, in forward')
    onnx.save(proto, path)
    done = command(path, "-q")
    first, left, right, *rest = done.out.splitlines()
    assert done.status == 1 and first.startswith("error[matmul-mismatch] mul: ")
    assert "x  float32[n, 4]" in left and "w  float32[5, 2]" in right
    assert "  source: net.py:12" in rest and rest[-1] == "failed: clash.onnx: 1 error"


def test_declared_unknown_and_data_dependent_sizes_are_marked(command, model):
    shown = command(model("unknown")).out
    assert "float32[n, 4]  (declared)" in shown and "\nunknown   t " in shown
    assert "is known only once find has run" in command(model("g (float[n] x) => (y) { [find] y = NonZero(x) }")).out


@pytest.mark.parametrize(
    ("flags", "status"),
    [
        ("--shape input_ids=2,512", 0),
        ("--shape input_ids=2,513", 1),
        ("--shape hidden=2,7,16 --expect input_ids=2,7:int64", 0),
        ("--dim seq=513", 1),
        ("--assume seq<=100", 0),
        ("--supports seq=1..512 --supports batch=1..64", 0),
        ("--supports seq=1..513", 1),
        ("--expect pooled=batch,16:float32", 0),
        ("--expect pooled=batch,16:float16", 1),
        ("--expect pooled=batch,32 --ignore unexpected-type", 0),
    ],
)
def test_sizes_and_checks(command, model, flags, status):
    assert command(model("encoder"), *flags.split()).status == status


def test_shape_splits_at_the_last_equals_sign_and_may_be_a_scalar(command, model):
    path = model('g (float[] "a=b") => (y) { y = Relu("a=b") }')
    assert command("--shape", "a=b=", path, "--format", "json").json[0]["tensors"]["y"]["shape"] == []


def test_warnings_fail_only_when_strict(command, model):
    path = model("frozen")
    assert command(path).status == 0
    assert command(path, "--strict").status == 1
    done = command(path, "--strict", "--ignore", "frozen-axis,newer-opset")
    assert done.status == 0 and "1 ignored" in done.out and "frozen-axis" not in done.out


def test_output_repairs_false_declarations(command, model):
    path = model("stale")
    assert command(path).status == 1
    done = command(path, "-o", path, "--strict")
    assert done.status == 0 and "repaired[false-declaration]" in done.out and "wrote stale.onnx" in done.out
    assert onnx.load(path).graph.output[0].type.tensor_type.shape.dim[1].dim_value == 4


@pytest.mark.parametrize("flags", [[], ["--ignore", "matmul-mismatch"]])
def test_output_is_not_written_for_a_broken_graph(command, model, flags):
    Path("out.onnx").write_text("precious")
    done = command(model("clash"), "-o", "out.onnx", *flags)
    assert done.status == 1 and "out.onnx not written" in done.out
    assert Path("out.onnx").read_text() == "precious"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--strct", "did you mean '--strict'"),
        ("--dim n", "takes SYMBOL=SIZE"),
        ("--dim m=1", "'m'"),
        ("--dim n=1 --dim n=2", "both '1' and '2'"),
        ("--dim n=1+", "1+"),
        ("--assume __import__('os')", "__import__"),
        ("--shape xx=1", "did you mean 'x'"),
        ("--supports n=a", "'a'"),
        ("--ignore frozen-axes", "did you mean 'frozen-axis'"),
        ("--ignore internal-error", "cannot be ignored"),
        ("--format xml", "invalid choice"),
        ("--jobs 0", "positive"),
        ("-o missing/out.onnx", "cannot write"),
        ("-o out.onnx other.onnx", "writes one model"),
        ("--rules missing.py", "cannot load the rules"),
        ("--config missing.toml", "cannot read"),
    ],
)
def test_bad_flags(command, model, flags, cause):
    done = command(model("good"), *flags.split())
    assert done.refused(cause) and not done.out, done


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "no such file"), (b"", "empty"), (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS")],
)
def test_bad_files(command, content, cause):
    if content is not None:
        Path("m.onnx").write_bytes(content)
    for words in ["m.onnx"], ["cost", "m.onnx"], ["explain", "m.onnx", "x"]:
        assert command(*words).refused("m.onnx: ", cause)


RULE = 'import shapecheck\n@shapecheck.rule("{}", domain="acme")\ndef rule(s, x):\n    {}\n'


def test_rules_file_adds_a_rule(command, model):
    Path("rules.py").write_text(RULE.format("Same", "s.assign(s.outputs[0], x.fact)"))
    done = command(model("g (float[n] x) => (y) { y = acme.Same(x) }"), "--rules", Path("rules.py").absolute())
    assert done.out.endswith("ok: 1 of 1 tensor resolved\n")


def test_fault_in_a_rule_is_never_a_pass(command, model):
    Path("rules.py").write_text(RULE.format("Faulty", "return {}['key']"))
    path = model("g (float[n] x) => (y) { [here] y = acme.Faulty(x) }")
    done = command(path, "--rules", Path("rules.py").absolute(), "-o", "out.onnx")
    assert done.refused("a fault in shapecheck or a rule, at here") and not Path("out.onnx").exists()
    assert command("cost", path).refused("at here")


def test_unexpected_exception_is_named_as_our_fault(command, model, monkeypatch):
    monkeypatch.setattr("shapecheck.report.check.check", lambda *args, **options: 1 // 0)
    for words in [model("good")], ["cost", "good.onnx"]:
        done = command(*words)
        assert done.status == 2 and done.err.count("\n") == 1 and "a fault in shapecheck" in done.err


def test_long_names_stay_whole_at_80_columns(command, model, monkeypatch):
    name = "/model/encoder/layer.11/attention/self/query/MatMul_output_0"
    path = model(f'g (float[batch, seq, 4] "{name}", float[5, 2] w) => (y) {{ ["{name}"] y = MatMul("{name}", w) }}')
    monkeypatch.setenv("COLUMNS", "80")
    shown = command(path).out
    assert max(map(len, shown.splitlines())) <= 80
    assert shown.count(name) >= 3 and shown.count("float32[batch, seq, 4]") == 2


def test_explain(command, model):
    assert "'w_up'" in command("explain", model("encoder"), "wide").out
    assert "float32[2, seq, 64]" in command("explain", "encoder.onnx", "wide", "--dim", "batch=2").out
    assert command("explain", "frozen-axis").out.startswith("warning[frozen-axis] ")
    assert "matmul-mismatch" in command("explain").out
    assert command("explain", "frozen").refused("did you mean 'frozen-axis'")
    assert command("explain", "encoder.onnx").refused("name a tensor")
    assert command("explain", "encoder.onnx", "wid").refused("did you mean 'wide'")


def test_cost(command, model):
    path = model("encoder")
    (cost,) = command("cost", path, "--dim", "batch=2", "--dim", "seq=8", "--format", "json").json
    assert cost["multiply_adds"] == 2 * 8 * (16 * 16 + 2 * 8 * 16 + 2 * 16 * 64) and cost["fit"] is None
    assert "seq = 512, the most" in command("cost", path, "--dim=batch=1", "--memory=1GB", "--solve=seq").out
    assert command("cost", path, "--dim=seq=512", "--memory=1MiB", "--solve=batch").status == 1
    assert command("cost", path, "--shape=input_ids=1,512", "--memory=3MiB").status == 0
    assert command("cost", path, "--memory=1GB", "--solve=seq").refused("--dim batch=")
    assert command("cost", path, "--memory=8G").refused("8GiB")
    assert command("cost", path, "--solve=seq").refused("needs --memory")
    done = command("cost", model("clash"))
    assert done.status == 1 and "error[matmul-mismatch]" in done.out


def test_report_prints_in_a_repl_and_a_notebook(command, model, hostile):
    assert repr(shapecheck.check(model("encoder"))) + "\n" == command("encoder.onnx").out
    markup = shapecheck.check(hostile)._repr_html_()
    assert "<code>float32[5, 2]</code>" in markup and "error[matmul-mismatch]" in markup and "<img" not in markup


def test_an_ignored_error_does_not_pass_a_range_or_a_type(command, model):
    path = model("g (float[n] x, float[3] w) => (float[?] y) { odd = Relu <alpha = 1.0> (x)  y = Add (x, w) }")
    ignoring = path, "--quiet", "--ignore", "bad-attribute"
    assert command(*ignoring).status == command(*ignoring, "--expect", "y=3").status == 0
    for flag, code in ("--supports=n=1..9", "unproven-range"), ("--expect=y=7", "unexpected-type"):
        done = command(*ignoring, flag)
        assert done.status == 1 and f"error[{code}]" in done.out
        assert code not in command(path, flag).out
