"""The package in processes that fork, are limited, or are interrupted."""

import os
import subprocess
import sys

import pytest


def python(code, folder, **variables):
    environment = {k: v for k, v in os.environ.items() if not k.startswith("OMP_")} | variables
    words = [sys.executable, "-c", code]
    done = subprocess.run(
        words, cwd=folder, env=environment, capture_output=True, text=True, timeout=200
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_a_fork_after_a_threaded_call_can_compute(tmp_path):
    code = """import multiprocessing, gramscope
def first(seed): return gramscope.simulate(400, 4000, threads=2, device="cpu").eigenvalues[0]
before = first(0)
with multiprocessing.get_context("fork").Pool(2) as pool: print(*pool.map(first, [0, 0]))
print(before, first(0))"""
    values = python(code, tmp_path)
    assert values == [values[0]] * 4


def test_a_forked_child_does_not_keep_the_recorders_lock(tmp_path):
    code = """import os, numpy, gramscope
weights = [numpy.ones(9)]
done, ready = os.pipe(), os.pipe()
if (trainer := os.fork()) == 0:
    recorder = gramscope.Recorder(weights, "run.gsr")
    if os.fork() == 0:
        os.close(done[1])
        os.write(ready[1], b"x")
        os.read(done[0], 1)
    os._exit(0)
os.waitpid(trainer, 0)
os.read(ready[0], 1)
print(gramscope.Recorder(weights, "run.gsr", resume=True).step)"""
    assert python(code, tmp_path) == ["0"]


def test_the_command_keeps_its_cores_under_binding(tmp_path):
    code = """import sys, gramscope.__main__ as command
sys.argv[1:] = "simulate --steps 9 --dims 90 --json".split()
command.main()"""
    plain, bound = python(code, tmp_path), python(code, tmp_path, OMP_PROC_BIND="true")
    assert bound[bound.index('"threads":') + 1] == plain[plain.index('"threads":') + 1]


def test_a_small_address_space_is_refused_on_import(tmp_path):
    code = """import resource
resource.setrlimit(resource.RLIMIT_AS, (200 << 20, 200 << 20))
try: import gramscope
except MemoryError as error: print(error)"""
    assert "(ulimit" in python(code, tmp_path)


def test_an_interrupt_is_heard_while_a_file_is_read(tmp_path):
    # Read to its end, the file is refused, and that error would come before the interrupt.
    (tmp_path / "large.csv").write_text("0.5,1.5,0.25\n" * 5_000_000 + "1,2,x\n")
    code = """import signal, gramscope
signal.signal(signal.SIGALRM, signal.default_int_handler)
signal.setitimer(signal.ITIMER_REAL, 0.1)
try: gramscope.pca("large.csv")
except KeyboardInterrupt as error: print(error.__context__)
print(gramscope.simulate(9, 90).scores.ndim)"""
    assert python(code, tmp_path) == ["None", "2"]


def test_a_jax_array_over_several_devices_is_refused_by_name(tmp_path):
    pytest.importorskip("jax")
    code = """import jax, numpy, gramscope
mesh = jax.sharding.Mesh(numpy.array(jax.devices("cpu")), "x")
rows = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec("x"))
array = jax.device_put(numpy.eye(4), rows)
for call in (gramscope.pca, lambda a: gramscope.Recorder([a], "run.gsr")):
    try: call(array)
    except ValueError as error: print("JAX array lies on 2 devices" in str(error))"""
    flags = "--xla_force_host_platform_device_count=2"
    assert python(code, tmp_path, XLA_FLAGS=flags) == ["True", "True"]
