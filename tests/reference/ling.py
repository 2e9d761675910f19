"""Ling 3.0. It has Kimi's delta rule, and DeepSeek's latent attention and groups of experts."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from .kimi import Kimi
from .latent import attend_to_latents
from .model import causal_mask
from .rotary import frequencies, rotate_tail


class Ling(Kimi):
    def is_recurrent(self, layer: int) -> bool:
        group: int = self.c["layer_group_size"]
        whole_groups: int = self.c["num_hidden_layers"] // group
        return layer % group != group - 1 and layer // group < whole_groups

    def delta_attention(self, p: str, x: Tensor) -> Tensor:
        def project(name: str) -> Tensor:
            if self.c.get("no_kda_lora"):
                return self.linear(f"{p}{name}_proj", x)
            return self.linear(f"{p}{name}_b_proj", self.linear(f"{p}{name}_a_proj", x))

        out = self.delta_rule(p, x, project("f"), self.c.get("kda_lower_bound"))
        return self.linear(p + "o_proj", out * project("g").sigmoid())

    def latent_attention(self, layer: int, x: Tensor) -> Tensor:
        c, p, positions = self.c, f"model.layers.{layer}.attention.", torch.arange(len(x))
        heads, yarn = c["num_attention_heads"], c.get("rope_scaling") or {}
        omega = frequencies(c["rope_theta"], c["qk_rope_head_dim"], yarn)
        if c.get("q_lora_rank"):
            q = self.norm(p + "q_a_layernorm", self.linear(p + "q_a_proj", x), 1e-6)
            q = self.linear(p + "q_b_proj", q)
        else:
            q = self.linear(p + "q_proj", x)
        q = rotate_tail(q.view(len(x), heads, -1), positions, omega)
        rows = rotate_tail(self.linear(p + "kv_a_proj_with_mqa", x), positions, omega)
        out = attend_to_latents(self, p, q, rows, 1e-6, causal_mask(len(x)), yarn)
        if c.get("gated_attention_proj_granularity_type"):  # one for each head, or for each value
            out = out * self.linear(p + "g_proj", x).sigmoid().view(len(x), heads, -1)
        return self.linear(p + "dense", out.flatten(1))

    def limit(self, key: str, layer: int) -> float:
        return dict(enumerate(self.c.get(key) or [])).get(layer) or math.inf

    def capped_feed_forward(self, p: str, x: Tensor, limit: float = math.inf) -> Tensor:
        gate = F.silu(self.linear(p + "gate_proj", x)).clamp(max=limit)
        up = self.linear(p + "up_proj", x).clamp(-limit, limit)
        return self.linear(p + "down_proj", gate * up)

    def experts(self, layer: int, x: Tensor) -> Tensor:
        c, p, k = self.c, f"model.layers.{layer}.mlp.", self.c["num_experts_per_tok"]
        scores = self.unrounded_linear(p + "gate", x).sigmoid()
        ranks = self.in_best_groups(layer, scores + self.w[p + "gate.expert_bias"])
        chosen = self.choose(f"experts.{layer}", ranks, k)
        shares = scores * chosen
        if k > 1:
            shares = shares / shares.sum(-1, keepdim=True)

        y, limit = torch.zeros_like(x), self.limit("expert_swiglu_limit_list", layer)
        for e, rows in enumerate(chosen.T):
            out = self.capped_feed_forward(f"{p}experts.{e}.", x[rows], limit)
            y[rows] += c["routed_scaling_factor"] * shares[rows, e, None] * out
        if c["num_shared_experts"]:
            limit = self.limit("share_expert_swiglu_limit_list", layer)
            y += self.capped_feed_forward(p + "shared_experts.", x, limit)
        return y

    def logits(self, ids: Tensor) -> Tensor:
        residual = self.w["model.word_embeddings.weight"][ids]
        for layer in range(self.c["num_hidden_layers"]):
            p = f"model.layers.{layer}."
            x = self.norm(p + "input_layernorm", residual)
            if self.is_recurrent(layer):
                residual = residual + self.delta_attention(p + "attention.", x)
            else:
                residual = residual + self.latent_attention(layer, x)
            x = self.norm(p + "post_attention_layernorm", residual)
            if layer < self.c["first_k_dense_replace"]:
                residual = residual + self.capped_feed_forward(p + "mlp.", x)
            else:
                residual = residual + self.experts(layer, x)
        head = "model.word_embeddings" if self.c.get("tie_word_embeddings") else "lm_head"
        return self.linear(head, self.norm("model.norm", residual))
