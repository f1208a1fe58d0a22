"""`reproduce`, and the options of `simulate` that read files or laws."""

import json

import numpy as np
import pytest
from conftest import assert_pca_of
from test_reports import Report


def test_the_quick_run_passes_and_lists_what_it_skipped(program):
    result = program.result("reproduce", "--quick")
    assert result["passed"]
    assert all(check["low"] <= check["measured"] <= check["high"] for check in result["checks"])
    assert len({check["experiment"] for check in result["checks"]}) == 15
    assert [entry["name"] for entry in result["skipped"]] == ["classifier", "mnist", "eeg"]
    assert "https://www.cs.toronto.edu" in Report(program.folder / "out").text


def test_real_data_gives_the_published_values(program, real_data):
    data = real_data("eeg_b_e.npy").parent
    folders = ("--mnist", data, "--eeg", data, "--images", data)
    result = program.result("reproduce", "mnist", "eeg", "classifier", "--quick", *folders)
    assert result["skipped"] == []
    assert {"mnist_eigenvector", "figure12_late"} <= set(Report(program.folder / "out").figures)


def test_wrong_data_fails_its_checks_and_still_gets_a_gallery(program, rng):
    for letter, ending in ("O", "txt"), ("S", "TXT"):
        (program.folder / "bonn" / letter).mkdir(parents=True)
        for number in range(1, 9):
            path = program.folder / "bonn" / letter / f"{letter}{number:03}.{ending}"
            np.savetxt(path, rng.integers(-99, 99, 70), "%d", newline="\r\n")
    done = program.run("reproduce", "eeg", "--quick", "--eeg", "bonn", "--out", "out")
    assert done.returncode == 1
    assert "outside their tolerance" in done.stderr
    assert not json.loads((program.folder / "out/result.json").read_text())["passed"]
    assert "140 rows in 8 dimensions" in Report(program.folder / "out").text


def test_cifar_files_train_the_classifier(program, rng):
    patterns = rng.integers(0, 40, (10, 3072))
    for name in "data_batch_1.bin", "data_batch_2.bin", "test_batch.bin":
        labels = np.arange(50) % 10
        pixels = patterns[labels] + rng.integers(0, 9, (50, 3072))
        np.column_stack([labels, pixels]).astype(np.uint8).tofile(program.folder / name)
    done = program.run("reproduce", "classifier", "--quick", "--images", ".", "--json")
    accuracy = json.loads(done.stdout)["checks"][0]
    assert (accuracy["published"], accuracy["measured"]) == (29.1, 100)
    (program.folder / "test_batch.bin").write_bytes(b"short")
    assert "CIFAR-10 records" in program.refusal("reproduce", "--images", ".")


def test_unknown_names_and_empty_folders_are_refused_at_once(program):
    assert "figure10" in program.refusal("reproduce", "figure99")
    assert "holds neither" in program.refusal("reproduce", "--mnist", ".")
    assert "cannot read the folder" in program.refusal("reproduce", "--eeg", "absent")


@pytest.mark.parametrize(
    ("words", "key", "value"),
    [
        (("--noise", "student-t:3"), "degrees", 3),
        (("--covariance", "values.csv"), "covariance", "diagonal"),
        (("--covariance", "full.npy", "--noise", "sign"), "covariance", "full"),
        (("--covariance", "random"), "covariance", "random"),
        (("--curvatures", "values.csv", "--start", "sphere"), "start", "sphere"),
        (("--curvatures", "log-uniform:1e-3,1", "--start", "5"), "curvature_range", [1e-3, 1]),
    ],
)
def test_walks_of_every_kind_match_their_saved_trajectory(program, rng, words, key, value):
    np.savetxt(program.folder / "values.csv", rng.uniform(0.01, 1, 200))
    np.save(program.folder / "full.npy", np.cov(rng.normal(size=(200, 900))))
    result = program.result("simulate", "--steps", 16, "--dims", 200, *words, "--save-trajectory")
    assert result["options"][key] == value
    assert_pca_of(program, program.array("trajectory"))
    distances = np.linalg.norm(program.array("trajectory"), axis=1)
    np.testing.assert_allclose(program.array("origin_distances"), distances, rtol=1e-5)


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        (("--method", "wishart", "--save-trajectory"), "no trajectory"),
        (("--method", "wishart", "--noise", "uniform"), "not Gaussian"),
        (("--band", 9, "--covariance", "random"), "not isotropic"),
        (("--noise", "cauchy"), "student-t"),
        (("--curvatures", "uniform:1"), "LOW,HIGH"),
        (("--start", "far"), "origin or sphere"),
    ],
)
def test_what_does_not_apply_is_refused(program, words, reason):
    assert reason in program.refusal("simulate", "--steps", 5, "--dims", 9, *words)
