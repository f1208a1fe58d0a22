"""One of two processes that train under FSDP. Usage: sharded_training.py RANK"""

import os
import sys

import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.state_dict import get_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import Replicate, Shard

import gramscope

rank = int(sys.argv[1])
dist.init_process_group("gloo", f"file://{os.getcwd()}/store", rank=rank, world_size=2)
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
dist.destroy_process_group()
