"""`gramscope.bench`, at its smallest sizes."""

import json

import pytest

import gramscope


def test_a_benchmark_prints_and_saves(tmp_path):
    result = gramscope.bench(["walk", "kernel"], cpu_seconds=0, device="cpu", threads=1)
    assert result.passed
    assert result.machine["gpu"] is None
    assert [job["name"] for job in result.jobs] == ["walk", "kernel"]
    assert all(len(job["cpu"]["measurements"]) == 1 for job in result.jobs)
    assert "1 thread of cpu" in repr(result)
    result.save(tmp_path)
    assert json.loads((tmp_path / "result.json").read_text())["jobs"] == result.jobs
    assert (tmp_path / "kernel.svg").exists()


def test_a_failed_job_warns_and_an_unknown_one_raises():
    with pytest.warns(UserWarning, match="memory= allows"):
        assert not gramscope.bench("kernel", cpu_seconds=0, device="cpu", memory=700_000).passed
    with pytest.raises(ValueError, match="no job"):
        gramscope.bench("stroll")
