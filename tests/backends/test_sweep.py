"""One real run in each framework. `make test` includes this file."""

import json
from pathlib import Path

import pytest

import trainmark
from support.commands import BRIEF_FLAGS, FRAMEWORKS, cli, cli_json


def test_a_sweep_gives_the_documented_json_and_stores_the_same():
    finished = cli("run", "lenet", *BRIEF_FLAGS, "--repeats=2", "--label=first", "--json")
    assert finished.returncode == 0
    document = json.loads(finished.stdout)
    results = document["results"]
    assert document["format"] == 1
    assert [result["case"]["framework"] for result in results] == FRAMEWORKS
    for result in results:
        case, speed, settings = result["case"], result["throughput"], result["settings"]
        assert (result["status"], result["reason"], result["accuracy"]) == ("ok", None, None)
        assert (result["parameters"], result["samples"]) == (33_580, 2 * 3 * 8)
        assert (case["device"], case["batch_size"], case["data"]) == ("cpu", 8, "synthetic")
        assert case["compile"] == ("on" if case["framework"] == "jax" else "off")
        assert 0 < speed["low"] < speed["value"] < speed["high"]
        assert speed["unit"] == "samples/s"
        assert result["loss"]["last"] == pytest.approx(results[0]["loss"]["last"], rel=2e-3)
        assert result["loss"]["last"] < result["loss"]["first"]
        assert settings["true_fp32_matmul"]
        assert settings["true_fp32_conv"]
        assert settings["threads"] == case["threads"]
        assert "MALLOC_TRIM_THRESHOLD_" in result["environment"]["variables"]
    assert results[0]["settings"]["channels_last"]
    assert results[0]["settings"]["flushes_denormals"]
    assert results[1]["settings"]["onednn"]

    assert cli_json("show") == (0, results)
    assert cli_json("show", "--label=other") == (0, [])
    loaded = trainmark.load("trainmark-results")
    assert json.loads(json.dumps([result.to_dict() for result in loaded])) == results
    records = sorted((r for result in loaded for r in result.records), key=lambda r: r.created)
    assert [record.case.framework for record in records] == FRAMEWORKS * 2, "interleaved"

    assert all(line.startswith(("[", "Saved")) for line in finished.stderr.split("\n") if line)
    assert "\x1b" not in finished.stderr
    assert "oneDNN" in Path("trainmark-results", records[1].log).read_text()
