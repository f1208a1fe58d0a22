"""Which columns of a text table are data, and when two labels are the same."""

import json

import numpy as np
import pandas as pd
import pytest
from conftest import assert_pca_of

ROWS = 20
RANDOM = np.random.default_rng(3)
BODY = RANDOM.normal(size=(ROWS, 3)).round(4)
COUNT = np.arange(ROWS)
HALVES = COUNT % 2


def write_table(program, name, column, at=0, **options):
    frame = pd.DataFrame(BODY, columns=list("abc"))
    frame.insert(at, name, column)
    frame.to_csv(program.folder / "x.csv", index=False, **options)
    return "x.csv"


@pytest.mark.parametrize(
    ("name", "column", "at"),
    [
        ("step", 500 * COUNT, 0),
        ("trainer/global_step", COUNT**2, 2),
        ("Step", np.r_[0:12, 8:16], 1),
        ("Epoch", COUNT // 5, 3),
        ("Time (s)", np.sqrt(COUNT), 1),
        ("PassengerId", RANDOM.integers(0, 10**6, ROWS), 0),
        ("No.", COUNT + 1, 0),
        ("sample", RANDOM.permutation(ROWS), 3),
        ("", RANDOM.permutation(100)[:ROWS], 0),
        ("", COUNT % 10, 0),
        ("", 0.1 * COUNT, 0),
        ("label", HALVES, 3),
        ("Class", HALVES + 1.0, 1),
    ],
)
def test_counters_and_labels_are_left_out_until_kept(program, name, column, at):
    words = ("pca", write_table(program, name, column, at), "--no-verdict", "--precision", "double")
    result = program.result(*words)
    assert_pca_of(program, BODY)
    assert result["warnings"] == []
    assert f"left out column {at + 1}" in result["notes"][1]
    assert f"--keep-columns {at + 1}" in result["notes"][1]
    program.result(*words, "--keep-columns", at + 1)
    assert program.array("eigenvalues").sum() == pytest.approx(
        ROWS * np.column_stack([BODY, column]).var(0).sum()
    )


@pytest.mark.parametrize(
    ("name", "column"),
    [
        ("", RANDOM.normal(size=ROWS)),
        ("", RANDOM.poisson(4, ROWS)),
        ("Unnamed: 0", RANDOM.normal(size=ROWS)),
        ("time", RANDOM.random(ROWS)),
        ("steps", RANDOM.integers(0, 50, ROWS)),
        ("reaction time", np.sort(RANDOM.random(ROWS))),
        ("Id", RANDOM.random(ROWS)),
        ("target", RANDOM.normal(size=ROWS)),
        ("age", np.sort(RANDOM.integers(20, 60, ROWS))),
    ],
)
def test_measurements_are_data_under_any_name(program, name, column):
    program.result("pca", write_table(program, name, column), "--no-verdict")
    assert_pca_of(program, np.column_stack([column, BODY]))


def test_a_counter_needs_no_header_but_must_stand_out(program):
    program.result("pca", write_table(program, "n", COUNT, header=False), "--no-verdict")
    assert_pca_of(program, BODY)
    np.savetxt(program.folder / "two.txt", np.column_stack([COUNT, 50 * COUNT, BODY]))
    program.result("pca", "two.txt", "--no-verdict", "--range", "100:")
    assert_pca_of(program, BODY[2:])
    np.savetxt(program.folder / "line.txt", np.outer(COUNT + 1, [1, 2, 5]))
    assert program.result("pca", "line.txt", "--no-verdict", "--header", "no")["dims"] == 3
    assert "both kept" in program.refusal("pca", "x.csv", "--keep-columns", 1, "--skip-columns", 1)


@pytest.mark.parametrize("options", [(), ("--skip-columns", "step")])
def test_a_step_column_gives_the_steps(program, options):
    frame = pd.DataFrame(BODY, columns=list("abc")).assign(epoch=COUNT, step=10 * COUNT**2)
    frame.to_csv(program.folder / "x.csv")
    program.result("pca", "x.csv", "--no-verdict", "--range", "250:1000", *options)
    assert_pca_of(program, BODY[5:11])


@pytest.mark.parametrize(
    ("name", "column", "labels"),
    [
        ("y", HALVES, HALVES),
        ("y", 3 * HALVES + 1, np.array(["cat", "dog"])[HALVES]),
        ("species", HALVES, None),
        ("species", np.array(["cat", "dog"])[HALVES], None),
    ],
)
def test_labels_do_not_leak_into_the_clusters(program, name, column, labels):
    np.save(program.folder / "clean.npy", BODY)
    np.save(program.folder / "y.npy", column if labels is None else labels)
    words = ("--clusters", 2, "--activation", "linear")
    clean = program.result("cluster", "clean.npy", *words, "--labels", "y.npy")
    given = () if labels is None else ("--labels", "y.npy")
    result = program.result("cluster", write_table(program, name, column, 3), *words, *given)
    assert (result["dims"], result["accuracy"]) == (3, clean["accuracy"])
    assert f'left out column 4 ("{name}")' in " ".join(result["notes"])
    if given:
        assert program.result("cluster", "x.csv", *words, *given, "--keep-columns", 4)["dims"] == 4


def cluster_with(program, labels):
    np.save(program.folder / "x.npy", BODY + 20 * HALVES[:, None])
    words = ("--clusters", 2, "--activation", "linear")
    return program.result("cluster", "x.npy", *words, "--labels", labels)


@pytest.mark.parametrize(
    ("first", "kind"), [(2**60, "<i8"), (-(2**63), ">i8"), (2**64 - 2, "<u8"), (2**60, "text")]
)
def test_labels_keep_64_bits(program, first, kind):
    labels = [first + int(half) for half in HALVES]
    if kind == "text":
        spelled = (f"{label}{'.0' * (row < 4)}\n" for row, label in enumerate(labels))
        (program.folder / "y.npy").write_text("".join(spelled))
    else:
        np.save(program.folder / "y.npy", np.array(labels, kind))
    result = cluster_with(program, "y.npy")
    assert (set(result["classes"]), result["accuracy"]) == ({str(first), str(first + 1)}, 1)


@pytest.mark.parametrize("form", ["utf-8", "utf-16", "cp1252", "U", "S"])
def test_labels_are_spelled_as_typed(program, form):
    labels = ["café", "5€ “œ”"] * (ROWS // 2)
    if form in ("utf-8", "utf-16", "U"):
        labels[2] = "cafe\u0301"
    if form == "U":
        np.save(program.folder / "y.npy", labels)
    elif form == "S":
        np.save(program.folder / "y.npy", [label.encode("cp1252") for label in labels])
    else:
        (program.folder / "y.npy").write_text("\n".join(labels), form)
    result = cluster_with(program, "y.npy")
    assert (result["classes"], result["accuracy"]) == (["5€ “œ”", "café"], 1)


def test_a_label_file_may_be_a_table(program):
    table = pd.DataFrame({"Label": HALVES, "id": COUNT, "remark": "checked"})
    table.to_csv(program.folder / "y.csv", index=False)
    assert cluster_with(program, "y.csv")["accuracy"] == 1
    pd.Series(["target", "other"] * (ROWS // 2)).to_csv(program.folder / "y.csv", header=False)
    assert cluster_with(program, "y.csv")["classes"] == ["other", "target"]
    for name in ("label", "kind"):
        pd.Series(HALVES, name=name).mask(COUNT == 7).to_csv(program.folder / "y.csv")
        message = program.refusal("cluster", "x.npy", "--clusters", 2, "--labels", "y.csv")
        assert "line 9" in message
        assert "no label" in message


def test_labels_that_may_differ_stay_apart(program):
    (program.folder / "y.txt").write_bytes(b"a\x81\na\x8d\n" * (ROWS // 2))
    assert cluster_with(program, "y.txt")["accuracy"] == 1
    (program.folder / "y.txt").write_text("Été\nb\n" + "été\nb\n" * (ROWS // 2 - 1), "utf-8")
    result = cluster_with(program, "y.txt")
    assert len(result["classes"]) == 3
    assert '"Été" and "été" differ only in letter case' in " ".join(result["warnings"])


def test_notes_hold_no_path_above_the_file(program):
    table = program.folder / write_table(program, "step", COUNT)
    labels = program.folder / "y.csv"
    pd.Series(HALVES, name="kind").to_csv(labels)
    result = program.result("cluster", table, "--clusters", 2, "--labels", labels)
    assert {"x.csv", "y.csv"} <= {note.split(":")[0] for note in result["notes"]}
    assert program.folder.name not in json.dumps(result)
