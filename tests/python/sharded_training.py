"""One of two processes that train under FSDP. Usage: sharded_training.py RANK"""

import os
import sys

import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.state_dict import get_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.distributed.tensor import Replicate, Shard

import gramscope

# Without a backend the group is named "undefined", and would serve a GPU alone if it saw one.
os.environ["CUDA_VISIBLE_DEVICES"] = ""

rank = int(sys.argv[1])
dist.init_process_group(init_method=f"file://{os.getcwd()}/store", rank=rank, world_size=2)
mesh = init_device_mesh("cpu", (2,))
torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(21, 15), torch.nn.Tanh(), torch.nn.Linear(15, 1))
fully_shard(model, mesh=mesh)
optimizer = torch.optim.Adam(model.parameters(), 0.01)


def whole():
    return {name: weights.full_tensor().detach() for name, weights in model.named_parameters()}


sharded = gramscope.Recorder(model, "sharded.gsr", width=50)
plain = gramscope.Recorder(list(whole().values()), f"plain{rank}.gsr", width=50)
for step in range(1, 9):
    optimizer.zero_grad()
    model(torch.randn(4, 21)).square().sum().backward()
    optimizer.step()
    sharded.record()
    plain.record(parameters=list(whole().values()))
    state, optimizer_state = get_state_dict(model, optimizer)
    # The sharding changes along the run: by rows, by columns, and none.
    if step % 3 > 0:
        state = {
            name: tensor.redistribute(
                mesh, [Shard(tensor.ndim - 1) if step % 3 == 1 else Replicate()]
            )
            for name, tensor in state.items()
        }
    dcp.save({"app": {"model": state, "optim": optimizer_state}}, checkpoint_id=f"dcp/step-{step}")
    if (full := whole()) and rank == 0:
        os.makedirs("whole", exist_ok=True)
        torch.save(full, f"whole/step-{step}.pt")
sharded.close()
with pytest.raises(OSError, match="it exists"):
    gramscope.Recorder(model, "sharded.gsr", width=50)
assert gramscope.Recorder(model, "sharded.gsr", width=50, resume=True).step == 8
with pytest.raises(ValueError, match="DTensor is sharded"):
    gramscope.pca(model[0].weight)

# An evaluation leaves the root's parameters gathered, in bfloat16.
model = torch.nn.Sequential(torch.nn.Linear(21, 15), torch.nn.Tanh(), torch.nn.Linear(15, 4))
for module in (model[0], model):
    fully_shard(module, mesh=mesh, mp_policy=MixedPrecisionPolicy(torch.bfloat16))
shards = list(model.parameters())
optimizer = torch.optim.Adam(shards, 1e-4)


def evaluate():
    with torch.no_grad():
        model(torch.randn(4, 21))
    assert model[2].weight.dtype == torch.bfloat16


evaluate()
forms = {"model": model, "generator": model.parameters(), "modules": [*model], "shards": shards}
recorders = [gramscope.Recorder(form, f"{name}.gsr", width=50) for name, form in forms.items()]
for _ in range(8):
    optimizer.zero_grad()
    model(torch.randn(4, 21)).square().sum().backward()
    optimizer.step()
    evaluate()
    for recorder in recorders:
        recorder.record()
with pytest.raises(ValueError, match="steps must rise"):
    recorders[0].record(3)
assert recorders[0].step == 8
dist.destroy_process_group()
