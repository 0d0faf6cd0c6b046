"""The steps of attention_step.cpp, with its arguments and its output, on PyTorch's fused kernel."""

import json
import sys
import time

import torch
import torch.nn.functional as F
from torch import nn

from launch import status_mib


def main() -> None:
    causal, (rows, steps, heads, head_size) = sys.argv[1] == "causal", map(int, sys.argv[2:])
    width = heads * head_size
    inward, outward = nn.Linear(width, 3 * width), nn.Linear(width, width)
    optimizer = torch.optim.Adam([*inward.parameters(), *outward.parameters()], fused=True)
    x, y = torch.randn(2, rows, steps, width)

    def seconds_of_step() -> float:
        start = time.perf_counter()
        query, key, value = inward(x).view(rows, steps, 3, heads, -1).permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(query, key, value, is_causal=causal)
        F.mse_loss(outward(attended.transpose(1, 2).flatten(2)), y).backward()
        optimizer.step()
        optimizer.zero_grad()
        return time.perf_counter() - start

    before = status_mib("VmRSS")
    seconds = min(seconds_of_step() for _ in range(3))
    print(json.dumps({"seconds": seconds, "added_mib": status_mib("VmHWM") - before}))


if __name__ == "__main__":
    main()
