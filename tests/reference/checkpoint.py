"""Reads a model folder, with every weight decoded exactly."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor

from .formats import decode_fp4, decode_fp8, decode_int4

Config = dict[str, Any]


def shard_names(folder: Path) -> set[str]:
    index = folder / "model.safetensors.index.json"
    if not index.exists():
        return {"model.safetensors"}
    return set(json.loads(index.read_text())["weight_map"].values())


class Checkpoint:
    def __init__(self, folder: Path) -> None:
        config = json.loads((folder / "config.json").read_text())
        self.config: Config = config.get("text_config", config)
        self.folder = folder
        self.block = config.get("quantization_config", {}).get("weight_block_size", [128, 128])
        self.weights: dict[str, Tensor] = {}
        self.fp4: set[str] = set()
        self.fits_bf16: set[str] = set()  # stored in a type whose every value is a bf16

        stored = {
            name.removeprefix("language_model."): tensor
            for shard in shard_names(folder)
            for name, tensor in load_file(folder / shard).items()
        }
        for name in stored:
            if not name.endswith((".scale", ".weight_scale", ".weight_scale_inv", "_shape")):
                self.decode(name, stored)

    def decode(self, name: str, stored: dict[str, Tensor]) -> None:
        tensor = stored[name]
        name = name.removesuffix("_packed")
        scale_names = (name + "_scale", name + "_scale_inv", name.removesuffix("weight") + "scale")
        scales = next((stored[scale] for scale in scale_names if scale in stored), None)
        if scales is None:
            self.weights[name] = tensor.double() if tensor.is_floating_point() else tensor.long()
            if tensor.dtype == torch.bfloat16:
                self.fits_bf16.add(name)
        elif tensor.dtype == torch.float8_e4m3fn:
            block_rows = 1 if ".engram.embed." in name else self.block[0]
            self.weights[name] = decode_fp8(tensor, scales, (block_rows, self.block[1]))
            if scales.dtype != torch.float32:
                self.fits_bf16.add(name)
        else:
            decode = decode_int4 if tensor.dtype == torch.int32 else decode_fp4
            self.weights[name] = decode(tensor, scales)
            self.fp4.add(name)
