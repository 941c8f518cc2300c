"""One of two ranks. Each builds the project, and then trains for an epoch from a DataLoader and one from `batches`."""

import json
import sys
from datetime import timedelta
from pathlib import Path

import torch
from torch import distributed, nn
from torch.utils.data import DataLoader, DistributedSampler

import zeromean

rank = int(sys.argv[1])
distributed.init_process_group(
    "gloo", Path("rendezvous").resolve().as_uri(), timeout=timedelta(minutes=2), world_size=2, rank=rank
)
rows = zeromean.Dataset(zeromean.build().path)
torch.manual_seed(rank)
model = nn.parallel.DistributedDataParallel(nn.Sequential(nn.Flatten(), nn.Linear(3 * 16 * 16, 2)))
optimizer = torch.optim.SGD(model.parameters(), lr=0.005)


def train(batches):
    ids, losses = [], []
    for batch in batches:
        loss = nn.functional.cross_entropy(model(torch.as_tensor(batch["image"])), torch.as_tensor(batch["label"]))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        ids += map(str, batch["id"])
        losses.append(loss.item())
    return {"ids": ids, "loss": sum(losses) / len(losses)}


epochs = [
    train(DataLoader(rows, 4, sampler=DistributedSampler(rows), num_workers=1, multiprocessing_context="fork")),
    train(rows.batches(4, shuffle=True, seed=1, rank=rank, ranks=2)),
]
Path(f"{rank}.json").write_text(json.dumps({"epochs": epochs, "weights": model.module[1].weight.tolist()}))
distributed.destroy_process_group()
