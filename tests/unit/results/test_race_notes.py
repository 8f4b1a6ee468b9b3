"""What a race says of its two sides' code and work."""

from dataclasses import replace

from support.records import CASE, WORK, record, window
from trainmark.results.race_notes import code_notes, unit_conflict, work_notes
from trainmark.schema.record import Code


def side(*samples, **fields):
    windows = tuple(replace(window(1.0, 10), samples=each) for each in samples)
    case = replace(CASE, command=("python", "train.py"))
    return [record(windows=windows, case=case, **{"workload": WORK} | fields)]


def test_steps_are_never_set_against_samples():
    assert unit_conflict(side(100), side(100)) is None
    assert unit_conflict(side(None), side(None)) is None
    assert "Give B --samples-per-step" in unit_conflict(side(100), side(100, None))
    # Nor is one pair's ratio in steps pooled with another's in samples.
    assert unit_conflict(side(100) + side(None), side(100) + side(None))


def test_other_work_is_named_and_a_short_batch_is_not():
    larger = side(640, workload=replace(WORK, parameters=50_000))
    assert work_notes(side(320), larger) == [
        "A and B did different work: 32 and 64 samples per step; 33,580 and 50,000 parameters"
    ]
    assert work_notes(side(320, 320), side(320, 300)) == []
    assert "steps/s" in work_notes(side(None), side(None))[0]


def test_code_is_called_the_same_only_where_its_files_are_known():
    def of(files, **flags):
        return record(1.0, code=Code(fingerprint="", files=files), flags=flags)

    old = of({"a.py": "1", "b.py": "2"}, revision="main")
    assert code_notes(old, of({"a.py": "1", "b.py": "3"})) == ["the code changed in b.py"]
    assert "imported the same code" in code_notes(old, of(old.code.files))[0]
    assert code_notes(of({}, revision="main"), of({})) == []
