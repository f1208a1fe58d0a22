"""Text, .npz and IDX input, and labels."""

import gzip
import os
import resource
import struct
import zipfile

import numpy as np
import pandas as pd
import pytest
from conftest import assert_pca_of

DATA = (np.random.default_rng(1).normal(size=(8, 3)) * [1, 2000, 5]).round(2)
FRAME = pd.DataFrame(DATA, columns=["a", "b b", "c"])
CLEAN = FRAME.to_csv(index=False, header=False)
KINDS = ["big cat", "dog"] * 4


def rows(template, cell=str, separator=","):
    return "".join(
        template.format(i + 1, separator.join(map(cell, row)))
        for i, row in enumerate(DATA.tolist())
    )


FORMS = {
    "clean": (CLEAN, None),
    "bom and crlf": ("\ufeff" + CLEAN.replace("\n", "\r\n"), None),
    "old mac": (CLEAN.replace("\n", "\r"), None),
    "header": (FRAME.to_csv(index=False), "line 1 as the header"),
    "title": ('Run 3, 12" wafer\n\n' + FRAME.to_csv(index=False), "1 line of text"),
    "comments": ('# a "b\n' + CLEAN.replace("\n", "\n\n,,\n% c\n", 1), "2 comment lines"),
    "quoted": (rows('"{1}"\n', separator='","'), None),
    "trailing comma": (rows("{1},\n"), None),
    "decimal commas": (FRAME.to_csv(index=False, sep=";", decimal=","), "commas as decimal"),
    "blanks and commas": (FRAME.to_csv(index=False, header=False, sep=" ", decimal=","), "commas"),
    "thousands": (rows("{1}\n", "{:,.2f}".format, "\t"), None),
    "aligned": (rows("  {1}\n", "{:+14.6e}".format, " "), None),
    "pandas index": (FRAME.to_csv(), "unnamed index"),
    "pandas index twice": (FRAME.rename_axis("Unnamed: 0").reset_index().to_csv(), "unnamed"),
    "pandas defaults": (pd.DataFrame(DATA).to_csv(), "unnamed index"),
    "pandas numbered header": (pd.DataFrame(DATA).to_csv(index=False), "header"),
    "r write.csv": ('"","V1","V2","V3"\n' + rows('"{0}",{1}\n'), "unnamed index"),
    "r write.table": ('"V1" "V2" "V3"\n' + rows('"{0}" {1}\n', separator=" "), "unnamed index"),
    "excel hint": ("sep=;\n" + rows("{1}\n", separator=";"), None),
    "excel unicode": (FRAME.to_csv(index=False, sep="\t").encode("utf-16"), "header"),
    "big-endian": (("\ufeff" + CLEAN).encode("utf-16-be"), None),
    "joined files": (
        "".join("\ufeff" + FRAME[at : at + 2].to_csv(index=False) for at in range(0, 8, 2)),
        "again on 3 lines",
    ),
    "latin-1": (("é,ü,ß\n" + CLEAN).encode("latin-1"), "header"),
    "gzipped": (gzip.compress(CLEAN[:30].encode()) + gzip.compress(CLEAN[30:].encode()), None),
}


def write(program, contents, name="x.csv"):
    (program.folder / name).write_bytes(
        contents.encode() if isinstance(contents, str) else contents
    )
    return name


@pytest.mark.parametrize("form", FORMS)
def test_text_gives_the_clean_result(program, form):
    contents, note = FORMS[form]
    result = program.result(
        "kernel", write(program, contents), "--activation", "linear", "--precision", "double"
    )
    np.testing.assert_allclose(program.array("kernel"), DATA @ DATA.T, rtol=1e-9)
    assert note in " ".join(result["notes"]) if note else result["notes"] == []


@pytest.mark.parametrize(
    ("text", "words", "option", "expected"),
    [
        ("0,1,2\n5,3,1\n2,2,9\n", "line 1", ("--header", "yes"), [[5, 3, 1], [2, 2, 9]]),
        ("0,1,2\n5,3,1\n", "--header no", ("--header", "no"), [[0, 1, 2], [5, 3, 1]]),
        ("1,234\t5\n7\t8\n", "line 1, column 1", ("--decimal", "."), [[1234, 5], [7, 8]]),
        ("7;1.234\n7;8\n", "line 1, column 2", ("--decimal", ","), [[7, 1234], [7, 8]]),
        ("mass\n1,5\n2,25\n", "--decimal", ("--decimal", ","), [[1.5], [2.25]]),
        ("nm,400,410\n1,2,3\n4,5,7\n", "--header yes", ("--header", "yes"), [[1, 2, 3], [4, 5, 7]]),
        ("x,who\n1,a\n3,b\n", 'column 2 ("who")', ("--label-column", "who"), [[1], [3]]),
        ("p,1,2\nq,3,5\n", "--skip-columns 1", ("--skip-columns", "1"), [[1, 2], [3, 5]]),
    ],
)
def test_ambiguous_text_names_the_option_that_settles_it(program, text, words, option, expected):
    assert words in program.refusal("pca", write(program, text))
    program.result("pca", "x.csv", *option)
    assert_pca_of(program, expected)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("1,,3\n4,5,6\n7,8,9\n", "line 1, column 2: the value is missing"),
        ("a,b\n1,2\n3,NA\n", 'line 3, column 2 ("b"): the value is missing'),
        ("1,2\n3,\n5,6\n", "line 2, column 2: the value is missing"),
        ("1,2\n#N/A,4\n5,6\n", "line 2, column 1: the value is missing"),
        ("1,2\n4,5,6\n7,8,9\n", "line 1 has 2 cells"),
        ("1,2\n4,5,6\n7,8\n", "line 2 has 3 cells"),
        ("1,2x,3\n4,5,6\n7,8,9\n", '"2x" is not a number'),
        ("1,2\n3,1e999\n", "not finite"),
        ("a,b\n", "no rows"),
        ("Title\n?\n", "no rows of numbers"),
        ("", "empty"),
        (CLEAN.encode("utf-16-le"), "UTF-16 without a byte-order mark"),
        (CLEAN.encode("utf-16-be"), "UTF-16 without a byte-order mark"),
        (b"\xef\xbb\xbfa,\xe9\n1,2\n3,5\n", "states that it is UTF-8"),
        (("a,\ud800\n" + CLEAN).encode("utf-16", "surrogatepass"), "states that it is UTF-16"),
    ],
)
def test_broken_text(program, text, words):
    assert words in program.refusal("pca", write(program, text))


def idx(array, code):
    return struct.pack(f">2xBB{array.ndim}I", code, array.ndim, *array.shape) + array.tobytes()


@pytest.mark.parametrize(
    ("kind", "code"), [("u1", 8), ("i1", 9), (">i2", 11), (">i4", 12), (">f4", 13), (">f8", 14)]
)
def test_idx(program, rng, kind, code):
    data = rng.integers(0 if kind == "u1" else -100, 127, (7, 4, 5)).astype(kind)
    for pack in (bytes, gzip.compress):
        program.result("pca", write(program, pack(idx(data, code)), "x"))
        assert_pca_of(program, data)
        assert "truncated" in program.refusal(
            "pca", write(program, pack(idx(data, code))[:-9], "x")
        )


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("zip64", [False, True])
def test_npz(program, rng, monkeypatch, save, zip64):
    if zip64:
        monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    data = np.asfortranarray(rng.normal(size=(9, 30_000)))
    path = program.folder / "x.npz"
    save(path, data)
    assert (b"PK\x06\x06" in path.read_bytes()[-200:]) == zip64
    program.result("pca", "x.npz")
    assert_pca_of(program, data)
    save(path, other=DATA, walk=data)
    program.result("pca", "x.npz:walk")
    assert_pca_of(program, data)
    assert '"other" and "walk"' in program.refusal("pca", "x.npz")
    assert 'no "run"' in program.refusal("pca", "x.npz:run")
    write(program, path.read_bytes()[:-300], "x.npz")
    assert "truncated" in program.refusal("pca", "x.npz:walk")


def test_a_flipped_bit_in_a_deflated_array_is_noticed(program, rng):
    np.savez_compressed(program.folder / "x.npz", rng.normal(size=(9, 300)))
    contents = bytearray((program.folder / "x.npz").read_bytes())
    contents[9000] ^= 1
    assert "x.npz:arr_0" in program.refusal("pca", write(program, contents, "x.npz"))


def test_labels_in_every_form(program, rng):
    data = rng.normal(size=(8, 5)) + 9 * (np.arange(8) % 2)[:, None]
    numbers = np.arange(8) % 2 + 9
    np.savez(program.folder / "x.npz", x=data, words=KINDS, column=numbers[:, None] * 1.0)
    np.savetxt(program.folder / "numbers.txt", numbers)
    table = pd.DataFrame(data).assign(kind=KINDS)
    words, digits = ["big cat", "dog"], ["9", "10"]
    for arguments, classes in [
        (("x.npz:x", "--labels", "x.npz:words"), words),
        (("x.npz:x", "--labels", "x.npz:column"), digits),
        (("x.npz:x", "--labels", "numbers.txt"), digits),
        (("x.npz:x", "--labels", write(program, idx(numbers.astype("u1"), 8), "a")), digits),
        (("x.npz:x", "--labels", write(program, "\n".join(KINDS), "b")), words),
        (("x.npz:x", "--labels", write(program, ",".join(KINDS), "c")), words),
        (("x.npz:x", "--labels", write(program, table.kind.to_csv(), "d")), words),
        (("x.npz:x", "--labels", write(program, pd.Series(numbers).to_csv(), "e")), digits),
        ((write(program, table.to_csv(), "f"), "--label-column", "kind"), words),
        (
            (write(program, table.to_csv(index=False, header=False), "g"), "--label-column", -1),
            words,
        ),
    ]:
        result = program.result("cluster", *arguments, "--clusters", 2, "--activation", "linear")
        assert (result["classes"], result["accuracy"], result["dims"]) == (classes, 1, 5), arguments
    for count in (7, 9):
        labels = write(program, "1\n" * count, "h")
        message = program.refusal("cluster", "x.npz:x", "--clusters", 2, "--labels", labels)
        assert f"{count} labels, but the data has 8 rows" in message


BODY = np.random.default_rng(5).uniform(0.1, 0.9, (12, 3)).round(2)
CELLS = [",".join(map(str, row)) for row in BODY]


@pytest.mark.parametrize(
    ("head", "row", "given", "advice"),
    [
        ("400,410,420", lambda i, r: r, "", "--header yes"),
        ("400.5,410.2,433.1", lambda i, r: r, "", "--header yes"),
        ("item,2001,2002,2003", lambda i, r: f"k{i},{r}", "--skip-columns 1", "--header yes"),
        ("hue,a,b,c", lambda i, r: f"{('#ff0000', 'red')[i % 2]},{r}", "--label-column hue", ""),
        ("hue,a,b,c", lambda i, r: f"#{i % 2}0a0b0,{r}", "--label-column hue", ""),
        ("a,b,c,remark", lambda i, r: f"{r}," + "recheck" * (i == 9), "", "--skip-columns 4"),
        ("a,b,c,remark", lambda i, r: r + ",recheck" * (i == 9), "--skip-columns remark", ""),
        ("a,b,c", lambda i, r: f"{i * i + 2},{r}", "", ""),
        ('"a","b","c"', lambda i, r: f'"{i * i + 2}",{r}', "", ""),
    ],
)
def test_a_table_is_read_clean_or_names_the_option(program, head, row, given, advice):
    lines = [head, *(row(i, cells) for i, cells in enumerate(CELLS))]
    (program.folder / "table.csv").write_text("\n".join(lines) + "\n")
    words = ["pca", "table.csv", "--no-verdict", *given.split()]
    assert advice in program.run(*words).stderr
    assert program.result(*words, *advice.split())["warnings"] == []
    assert_pca_of(program, BODY)


def test_a_label_file_may_hold_colours(program):
    np.save(program.folder / "data.npy", BODY)
    (program.folder / "labels.txt").write_text("#ff0000\nred\n" * 6)
    result = program.result("cluster", "data.npy", "--clusters", 2, "--labels", "labels.txt")
    assert result["classes"] == ["#ff0000", "red"]


def test_long_tables_keep_their_line_numbers(program, rng):
    data = rng.integers(0, 9, (3000, 2))
    endings = rng.choice(["\n", "\r\n", "\n\n", "\n# remark\n"], 3000, p=[0.5, 0.48, 0.01, 0.01])
    names = rng.choice(["p", '"q\nr"', "#00ff00"], 3000, p=[0.98, 0.01, 0.01])
    text = "k,a,b\n" + "".join(
        f"{name},{a},{b}{end}" for name, (a, b), end in zip(names, data, endings, strict=True)
    )
    words = ("pca", write(program, text + "p,1,1\n"), "--no-verdict", "--skip-columns", "k")
    program.result(*words)
    assert_pca_of(program, [*data, [1, 1]])
    write(program, text + "p,1,x\n")
    assert f"line {text.count(chr(10)) + 1}, column 3" in program.refusal(*words)


def test_notes_do_not_grow_with_the_file(program, rng):
    data = rng.random((400, 300)).round(3)
    head = ",".join(f"a{col},b{col}" for col in range(300))
    text = "".join(f"{head}\n{',,'.join(map(str, row))},\n" for row in data)
    notes = program.result("pca", write(program, text), "--no-verdict")["notes"]
    assert_pca_of(program, data)
    header, empty = (note for note in notes if note.startswith("x.csv"))
    assert "again on 399 lines" in header
    assert "293 more, which are empty" in empty


@pytest.mark.parametrize("piece", [b"1,2\n3,5\n", b"1\n\n", b"#\n", b"1,2,"])
def test_text_that_cannot_fit_is_refused(program, piece):
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (500 << 20, 500 << 20))

    name = write(program, piece * (36_000_000 // len(piece)))
    # The BLAS takes address space for each of OpenMP's threads as it loads.
    one_thread = os.environ | {"OMP_NUM_THREADS": "1"}
    assert "convert it to .npy" in program.refusal("pca", name, env=one_thread, preexec_fn=limit)


def test_a_sparse_matrix_is_named(program):
    sparse = pytest.importorskip("scipy.sparse")
    for layout in ("csr", "csc", "coo", "dia", "bsr"):
        sparse.save_npz(program.folder / "x.npz", sparse.eye(6, format=layout))
        for name in ("x.npz", "x.npz:data"):
            assert "sparse matrix" in program.refusal("pca", name)
