"""The bundle works away from the build, on its own libraries."""

import json
import re
import subprocess

from conftest import ROOT


def test_bundle_runs_elsewhere(tmp_path):
    archive = tmp_path / "bundle.tar.gz"
    subprocess.run([ROOT / "scripts/bundle.sh", archive], check=True)
    node = tmp_path / "a node"
    node.mkdir()
    subprocess.run(["tar", "-xf", archive], cwd=node, check=True)
    bundle = node / "gramscope-bundle"
    assert not list(bundle.rglob("*emulat*"))

    for binary in (bundle / "bin").iterdir():
        loaded = subprocess.run(["ldd", binary], capture_output=True, text=True, check=True).stdout
        outside = {
            name.split(".")[0]
            for name, path in re.findall(r"(\S+) => (.*)", loaded)
            if not path.startswith(str(bundle))
        }
        cuda = {name for name in outside if name.startswith(("libcu", "libnv"))}
        assert outside - cuda <= {"libc", "libm", "libdl", "librt", "libpthread"}
        assert not cuda or binary.name == "gramscope_candidates"

    done = subprocess.run([bundle / "gpu-check", "--cpu"], cwd=node)
    summary = json.loads((node / "gpu-check-results/gpu-check.json").read_text())
    assert (done.returncode, summary["passed"]) == (0, True), summary["steps"]
    assert summary["benchmarks"]["benchmarks"][0]["normals"] > 0

    if (ROOT / "build/openblas/lib/libopenblas.so.0").exists():
        version = re.search(r"OpenBLAS (\d+)\.(\d+)\.(\d+)", " ".join(summary["doctor"]))
        assert tuple(map(int, version.groups())) >= (0, 3, 30)

    if "none is usable" in " ".join(summary["doctor"]):
        assert subprocess.run([bundle / "gpu-check"], cwd=node).returncode == 1
