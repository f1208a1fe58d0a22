"""Hands gramscope a CUDA array as CuPy would. Usage: emulated_array.py EMULATOR_FOLDER

The emulator runs the copy that fills the array only if gramscope's stream is made to wait for it.
"""

import ctypes
import os
import sys
from ctypes import byref, c_int32, c_int64, c_size_t, c_uint8, c_uint16, c_uint64, c_void_p

import numpy as np
import pytest

import gramscope

os.environ["GRAMSCOPE_CUDA_MODULE"] = f"{sys.argv[1]}/libgramscope_emulated.so"
cuda = ctypes.CDLL(f"{sys.argv[1]}/libcuda_emulator.so")
make_capsule = ctypes.pythonapi.PyCapsule_New
make_capsule.restype = ctypes.py_object


class ManagedTensor(ctypes.Structure):
    _fields_ = [
        *[("data", c_void_p), ("device_type", c_int32), ("device", c_int32), ("axes", c_int32)],
        *[("code", c_uint8), ("bits", c_uint8), ("lanes", c_uint16), ("shape", c_void_p)],
        *[("strides", c_void_p), ("offset", c_uint64), ("owner", c_void_p), ("free", c_void_p)],
    ]


class DeviceArray:
    name = b"dltensor"

    def __init__(self, values, device, ordered=True):
        self.values, self.device, self.ordered = values, device, ordered
        self.stream, self.data, self.event = c_void_p(), c_void_p(), c_void_p()
        size = c_size_t(values.nbytes)
        cuda.cudaSetDevice(device)
        cuda.cudaStreamCreateWithFlags(byref(self.stream), 1)
        cuda.cudaMalloc(byref(self.data), size)
        cuda.cudaMemcpyAsync(self.data, c_void_p(values.ctypes.data), size, 1, self.stream)
        cuda.cudaEventCreateWithFlags(byref(self.event), 2)
        cuda.cudaEventRecord(self.event, self.stream)
        cuda.cudaSetDevice(0)
        self.shape = (c_int64 * 2)(*values.shape)
        self.tensor = ManagedTensor(self.data, 2, device, 2, 2, 32, 1, ctypes.addressof(self.shape))

    def __dlpack_device__(self):
        return 2, self.device

    def __dlpack__(self, stream):
        if self.ordered:
            cuda.cudaSetDevice(self.device)
            cuda.cudaStreamWaitEvent(c_void_p(stream), self.event, 0)
            cuda.cudaSetDevice(0)
        return make_capsule(byref(self.tensor), self.name, None)


walk = np.random.default_rng(0).standard_normal((20, 500), dtype=np.float32).cumsum(axis=0)
expected = gramscope.pca(walk, device="cpu").eigenvalues
for device in (0, 1):
    result = gramscope.pca(DeviceArray(walk, device))
    assert result.device.startswith(f"cuda:{device}")
    np.testing.assert_allclose(result.eigenvalues, expected, rtol=1e-4)
with pytest.raises(ValueError, match="NaN"):
    gramscope.pca(DeviceArray(walk, 0, ordered=False))
with pytest.raises(ValueError, match="lies on cuda:1"):
    gramscope.pca(DeviceArray(walk, 1), device="cuda:0")

with gramscope.Recorder([DeviceArray(walk[:1], 1)], "run.gsr", width=500) as recorder:
    for row in range(1, 20):
        recorder.record(parameters=[DeviceArray(walk[row : row + 1], 1)])
np.testing.assert_allclose(gramscope.pca("run.gsr").eigenvalues, expected, rtol=1e-4)
print("checked")
