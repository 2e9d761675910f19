"""DeepSeek V4.1, by how it differs from V4."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from .deepseek_v4 import DeepseekV4
from .formats import round_fine_fp4_row, round_fp4_row
from .ngrams import memory_rows, token_classes
from .rotary import rotate_tail


class DeepseekV41(DeepseekV4):
    normalizes_heads = False
    links = ("embed", "head")

    def file(self, layer: int, x: Tensor, omega: Tensor) -> None:
        p, ratio = f"layers.{layer}.attn.", self.ratio(layer)
        groups = x[: len(x) // ratio * ratio].unflatten(0, (-1, ratio))
        values = self.unrounded_linear(p + "compressor.wkv", groups)
        if ratio > 1:
            values = values * self.unrounded_linear(p + "compressor.wgate", groups).softmax(1)
        latent = self.norm(p + "compressor.norm", values.sum(1))
        keys = self.norm(p + "indexer.k_norm", self.linear(p + "indexer.wk", latent))
        positions = ratio * torch.arange(len(latent))
        self.entries, self.keys = (rotate_tail(rows, positions, omega) for rows in (latent, keys))
        if self.fast:
            self.entries = round_fine_fp4_row(self.entries)

    def as_we_index(self, queries: Tensor, keys: Tensor) -> tuple[Tensor, Tensor]:
        return queries, round_fp4_row(keys)

    def as_vendor_indexes(self, x: Tensor) -> Tensor:
        return round_fp4_row(x, spread=math.inf)

    def make_pool(self, layer: int, scores: Tensor, seen: Tensor) -> Tensor:
        size, keys = self.c["candidate_block_size"], scores.shape[1]
        padded = F.pad(scores, (0, -keys % size), value=-math.inf)
        blocks = padded.unflatten(1, (-1, size)).amax(-1)
        newest = torch.arange(blocks.shape[1]) == (seen - 1) // size
        others = self.best(
            f"pool.{layer}", blocks.where(~newest, -math.inf), self.c["candidate_topk_blocks"] - 1
        )
        return self.record(f"pool.{layer}", others | newest)[:, torch.arange(keys) // size]

    def history(
        self, layer: int, x: Tensor, latent: Tensor, omega: Tensor
    ) -> tuple[Tensor, Tensor]:
        c, p, t = self.c, f"layers.{layer}.attn.indexer.", torch.arange(len(x))
        if layer in c["kv_source_layer_ids"]:
            self.file(layer, x, omega)
        if layer in c["index_source_layer_ids"]:
            queries = self.linear(p + "wq_b", latent).unflatten(1, (-1, c["index_head_dim"]))
            weights = self.linear(p + "weights_proj", x)
            scores = self.index_scores(rotate_tail(queries, t, omega), self.keys, weights)
            seen = (t[:, None] + 1) // self.ratio(layer)
            scores = scores.where(torch.arange(len(self.keys)) < seen, -math.inf)
            if layer == c["candidate_source_layer_id"]:
                self.pool = self.make_pool(layer, scores, seen)
            elif 0 <= c["candidate_source_layer_id"] < layer:
                scores = scores.where(self.pool, -math.inf)
            self.chosen = self.choose(f"keys.{layer}", scores, c["index_topk"])
        return self.entries, self.chosen

    def memory(self, layer: int, ids: Tensor, state: Tensor) -> Tensor:
        c, w, p = self.c, self.w, f"layers.{layer}.engram."
        rows = memory_rows(c, token_classes(self.checkpoint.folder, c["vocab_size"]), layer, ids)
        found = self.linear(p + "wkv", w[p + "embed.weight"][rows].flatten(1))
        keys, value = found.unflatten(1, (-1, c["hidden_size"])).split([c["hc_mult"], 1], 1)
        match = self.unit(state) * w[p + "q_weight"] * w[p + "k_weight"] * self.unit(keys)
        z = match.sum(-1, keepdim=True) / math.sqrt(c["hidden_size"])
        return state + (z.sign() * z.abs().clamp(min=1e-6).sqrt()).sigmoid() * value

    def embed(self, ids: Tensor) -> Tensor:
        self.inherited: Tensor = F.one_hot(torch.zeros_like(ids), self.c["hc_mult"])
        return super().embed(ids)

    def reading(self, own: Tensor) -> Tensor:
        inherited, self.inherited = self.inherited, own
        return inherited

    def collapse(self, p: str, state: Tensor) -> Tensor:
        return (self.inherited[..., None] * state).sum(1)

    def run_layers(self, ids: Tensor) -> tuple[Tensor, list[Tensor]]:
        state, entering = self.embed(ids), []
        for layer in range(self.c["num_hidden_layers"]):
            if layer in self.c["engram_layer_ids"]:
                state = self.memory(layer, ids, state)
            entering.append(state)
            state = self.layer(layer, ids, state)
        return state, entering
