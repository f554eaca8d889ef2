import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import crosscheck
from tests.harness.helpers import ONE, ONE_AS_ARGUMENTS


def strict_json(text):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(text, parse_constant=refuse)


def array(stored):
    return np.array([float(number) for number in stored["data"]]).reshape(stored["shape"])


def stored(tensor):
    return {"shape": list(tensor.shape), "data": tensor.ravel().tolist()}


def solve(case):
    """One entry of a results file, by PyTorch."""
    arguments = dict(case["arguments"])
    dtype = getattr(torch, arguments["input"]["dtype"])
    inputs = tuple(torch.tensor(array(arguments.pop(name)), dtype=dtype) for name in ("input", "grid"))

    def function(*inputs):
        return F.grid_sample(*inputs, **arguments)

    output, gradients = torch.autograd.functional.vjp(
        function, inputs, torch.tensor(array(case["cotangents"][0]), dtype=dtype)
    )
    derivatives = {"gradients": gradients, "jacobians": torch.autograd.functional.jacobian(function, inputs)}
    return {
        "id": case["id"],
        "outputs": [{"value": stored(output)}],
        **{
            k: [{"by": by, "value": stored(t)} for by, t in zip(("input", "grid"), v, strict=True)]
            for k, v in derivatives.items()
        },
    }


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    crosscheck.export(folder / "cases.json", folder / "cases.npz", like="grid_sample", only=ONE)
    return folder


@pytest.fixture
def cases(folder):
    return strict_json((folder / "cases.json").read_text())


@pytest.fixture
def results(cases):
    return {"format": "gridtruth-results", "version": 1, "cases": list(map(solve, cases["cases"]))}


@pytest.fixture
def judge(folder, tmp_path):
    def run(results, cases="cases.json"):
        (tmp_path / "results.json").write_text(json.dumps(results))
        return crosscheck.check_results(tmp_path / "results.json", folder / cases)

    return run


def test_pytorch_is_within_the_exported_tolerances(cases):
    assert (cases["format"], cases["version"], cases["operation"]) == ("gridtruth-cases", 1, "grid_sample")
    for case in cases["cases"]:
        solved, near = solve(case), array(case["near_kink"]).astype(bool)
        for field in ("outputs", "jacobians"):
            for want in case[field]:
                (got,) = [item for item in solved[field] if item.get("by") == want.get("by")]
                assert want["atol"] < 1e-3
                np.testing.assert_allclose(
                    array(got["value"])[~near], array(want["value"])[~near], want["rtol"], want["atol"]
                )


def test_npz_holds_the_same_without_pickle(folder, cases):
    with np.load(folder / "cases.npz", allow_pickle=False) as entries:
        manifest = strict_json(entries["manifest"].tobytes())
        for packed, case in zip(manifest["cases"], cases["cases"], strict=True):
            grid = entries[packed["arguments"]["grid"]["entry"]]
            assert grid.dtype == case["arguments"]["grid"]["dtype"]
            np.testing.assert_array_equal(grid, array(case["arguments"]["grid"]))
            np.testing.assert_array_equal(
                entries[packed["jacobians"][0]["value"]["entry"]], array(case["jacobians"][0]["value"])
            )


@pytest.mark.parametrize("name", ["cases.json", "cases.npz"])
def test_right_results_pass(judge, results, name):
    report = judge(results, name)
    assert report.passed and report.totals["dense_jacobians"] == 4


@pytest.mark.parametrize("field", ["outputs", "gradients", "jacobians"])
@pytest.mark.parametrize("wrong", [7.0, None, "NaN"])
def test_one_wrong_number_fails(judge, results, field, wrong):
    results["cases"][1][field][0]["value"]["data"][5] = wrong
    (failure,) = judge(results).failures
    assert failure.cases == [results["cases"][1]["id"]] and failure.mismatch.wrong == 1


def test_other_spellings_of_numbers(judge, results):
    value = results["cases"][0]["outputs"][0]["value"]
    value["data"] = list(map(repr, value["data"]))
    value["shape"] = list(map(float, value["shape"]))
    assert judge(results).passed


def test_a_changed_option_in_the_export_is_refused(judge, cases, results, tmp_path):
    cases["cases"][0]["arguments"]["mode"] = "nearest"
    (tmp_path / "changed.json").write_text(json.dumps(cases))
    with pytest.raises(crosscheck.UsageError, match="do not follow from its arguments"):
        judge(results, tmp_path / "changed.json")


def test_an_export_is_judged_from_its_arrays_whatever_its_ids_and_seed(judge, cases, tmp_path):
    cases["seed"] = 77
    for number, case in enumerate(cases["cases"]):
        case["id"] = f"a case that no release makes, {number}"
        # The first batch item alone is a shape that no case has.
        for held in (
            case["arguments"]["input"],
            case["arguments"]["grid"],
            case["outputs"][0]["value"],
            *case["cotangents"],
        ):
            held.update(stored(array(held)[:1]))
    (tmp_path / "other.json").write_text(json.dumps(cases))
    results = {"format": "gridtruth-results", "version": 1, "cases": list(map(solve, cases["cases"]))}
    assert judge(results, tmp_path / "other.json").totals["dense_jacobians"] == 4
    assert judge(results, tmp_path / "other.json").passed
    results["cases"][0]["gradients"][0]["value"]["data"][3] += 1e-3
    assert not judge(results, tmp_path / "other.json").passed


@pytest.mark.parametrize(
    "damage", [{"arguments": 3}, {"arguments": {}}, {"outputs": [{}]}, {"cotangents": [1]}]
)
def test_a_case_that_is_not_whole_is_refused(judge, cases, results, tmp_path, damage):
    cases["cases"][0].update(damage)
    (tmp_path / "damaged.json").write_text(json.dumps(cases))
    with pytest.raises(crosscheck.UsageError, match="is not a whole case of grid_sample"):
        judge(results, tmp_path / "damaged.json")


def test_an_export_from_a_machine_that_rounds_otherwise(judge, cases, results, tmp_path):
    pixels = cases["cases"][0]["arguments"]["input"]["data"]
    pixels[0] = float(np.nextafter(pixels[0], 2))
    (tmp_path / "elsewhere.json").write_text(json.dumps(cases))
    assert judge(results, tmp_path / "elsewhere.json").passed


def test_what_is_left_out_is_never_silent(judge, results):
    first, second = results["cases"]
    del first["jacobians"]
    assert (
        "no Jacobian with respect to grid in the results" in str(report := judge(results)) and report.passed
    )
    assert judge({**results, "cases": [first]}).failures[0].mismatch.cause == "no result"
    declined = judge({**results, "cases": [first, {"id": second["id"], "unsupported": "doubles only"}]})
    assert declined.passed and declined.unsupported[0].reason == "doubles only"
    first["gradients"][0]["value"] = {"shape": [1], "data": [0]}
    assert judge(results).failures[0].mismatch.cause == "wrong shape"


def test_unknown_keys_are_named_beside_the_verdict(judge, cases):
    results = {**cases, "format": "gridtruth-results"}
    assert "Unknown" not in judge(results).verdict
    for case in results["cases"]:
        case["grads"] = case.pop("gradients")
    results["cases"][0]["outputs"][0]["Part"] = 1
    report = judge({**results, "author": "me"})
    assert report.passed and report.verdict.endswith(
        'ignored: "grads" (did you mean "gradients"?), "Part" (did you mean "part"?), "author"'
    )
    assert judge({**results, **dict.fromkeys("abcdefg")}).verdict.endswith('"c" and 4 more')


@pytest.mark.parametrize(
    "gap",
    ["\n", "\r", "\x1b[1E", "\x85", "\u2028", "\x0b", "\u202e", " " * 300],
    ids=lambda gap: ascii(gap[:4]),
)
def test_no_text_in_a_file_adds_a_line(command, cases, tmp_path, gap):
    def run(text):
        ids = [f"{text}{number}" for number in range(2)]
        exported = [{**case, "id": name} for case, name in zip(cases["cases"], ids, strict=False)]
        wrong = {"id": ids[0], "outputs": [{"value": {"shape": [1], "data": [0]}, text: 0}], f"{text}?": 0}
        given = {"format": "gridtruth-results", "version": 1, "name": text, "device": text}
        given["cases"] = [wrong, {"id": ids[1], "unsupported": text}]
        paths = [tmp_path / f"{text[:99]}{name}.json" for name in ("results", "cases")]
        for path, document in zip(paths, (given, {**cases, "cases": exported}), strict=True):
            path.write_text(json.dumps(document))
        finished, report = command("check", paths[0], "--cases", paths[1]), crosscheck.check_results(*paths)
        assert finished.code == 1 and "   " not in report.verdict
        return [finished.out, finished.err, str(report), repr(report), *map(str, report.failures)]

    for forged, plain in zip(run(f"cpu{gap}PASSED: all agree"), run("plain"), strict=True):
        assert len(forged.splitlines()) == len(plain.splitlines()) and forged.replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda r: r.update(version=2), "newer than 1"),
        (lambda r: r.pop("version"), '"version" must be 1'),
        (lambda r: r.update(format="gridtruth-cases"), '"format" must be'),
        (lambda r: r.update(cases=[3]), '"cases" must be a list'),
        (lambda r: r["cases"].append(r["cases"][0]), "comes twice"),
        (lambda r: r["cases"][0].update(id="other"), "is not in"),
        (lambda r: r["cases"][0].pop("outputs"), 'needs 1 "outputs"'),
        (lambda r: r["cases"][0].update(outputs=[[1.0]]), "list of objects"),
        (lambda r: r["cases"][0]["gradients"][0].update(by="image"), "with respect to image"),
        (lambda r: r["cases"][0]["outputs"][0]["value"]["data"].pop(), "damaged.* holds 143 numbers"),
        (lambda r: r["cases"][0]["gradients"][1].update(by="input"), "with respect to input twice"),
    ],
)
def test_a_malformed_results_file_says_what_is_wrong(judge, results, change, words):
    change(results)
    with pytest.raises(crosscheck.UsageError, match=f"results.json.*{words}"):
        judge(results)


@pytest.mark.parametrize("name", ["cases.json", "cases.npz"])
def test_a_truncated_export_is_named(judge, results, folder, tmp_path, name):
    (tmp_path / name).write_bytes((folder / name).read_bytes()[:2000])
    with pytest.raises(crosscheck.UsageError, match=f"{name}: it is damaged"):
        judge(results, tmp_path / name)


def test_a_changed_export_and_a_pickle_are_refused(judge, results, cases, tmp_path):
    cases["cases"][0]["arguments"]["input"]["data"][0] = 9
    (tmp_path / "changed.json").write_text(json.dumps(cases))
    with pytest.raises(crosscheck.UsageError, match="export it again"):
        judge(results, tmp_path / "changed.json")
    np.savez(tmp_path / "pickled.npz", manifest=np.array([{}]))
    with pytest.raises(crosscheck.UsageError, match="never unpickled"):
        judge(results, tmp_path / "pickled.npz")


@pytest.mark.parametrize("like", ["grid_sample", "taps", "inside"])
def test_non_finite_numbers_stay_valid_json_and_come_back(tmp_path, like):
    rule = {"grid_sample": {**ONE, "layout": ["batch"]}, "taps": {"mode": ["linear"], "padding": ["zeros"]}}
    only = {**rule.get(like, {}), "ndim": [2], "shape": ["regular"], "inputs": ["wild_points"]}
    crosscheck.export(tmp_path / "a.json", like=like, level="strict", only=only, order=0)
    text = (tmp_path / "a.json").read_text()
    assert all(word in text for word in ('"NaN"', '"Infinity"', '"-Infinity"'))
    (tmp_path / "b.json").write_text(json.dumps({**strict_json(text), "format": "gridtruth-results"}))
    crosscheck.check_results(tmp_path / "b.json", tmp_path / "a.json").raise_if_failed()


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def disk_full(path, content):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    (tmp_path / "a.json").write_text("old")
    monkeypatch.setattr(Path, "write_bytes", disk_full)
    with pytest.raises(crosscheck.UsageError, match="No space left"):
        crosscheck.export(tmp_path / "a.json", like="grid_sample", only=ONE)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.skipif(shutil.which("node") is None, reason="node is not on PATH")
def test_a_javascript_port_end_to_end(command, refused):
    assert command("export", "cases.json", *ONE_AS_ARGUMENTS, "--only=mode=nearest", "--order", 0).code == 0
    subprocess.run(["node", Path(__file__).with_name("port.js"), "cases.json", "results.json"], check=True)
    finished = command("check", "results.json", "--cases", "cases.json")
    assert (
        finished.code == 0
        and "2 of 4 cases agree" in finished.out
        and "bilinear and zeros only" in finished.out
    )
    assert ".json or .npz" in refused("export", "cases.csv")


def test_an_export_of_no_case_is_refused(refused):
    assert "no strides" in refused("export", "cases.json", "--only", "strides=sliced")
