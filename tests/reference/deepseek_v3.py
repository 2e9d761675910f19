"""DeepSeek V3, V3.2, GLM 5.2 and Kimi K2."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .latent import attend_to_latents
from .model import Model, causal_mask, chained_guesses
from .rotary import frequencies, rotate_halves, rotate_tail


class DeepseekV3(Model):
    def scaling(self) -> dict[str, float]:
        return self.c.get("rope_scaling") or self.c.get("rope_parameters") or {}

    def omega(self) -> Tensor:
        theta = self.scaling().get("rope_theta") or self.c["rope_theta"]
        return frequencies(theta, self.c["qk_rope_head_dim"], self.scaling())

    def has_indexer(self, layer: int) -> bool:
        return f"model.layers.{layer}.self_attn.indexer.wk.weight" in self.w

    def select(self, layer: int, x: Tensor, query_latent: Tensor) -> Tensor:
        c, p = self.c, f"model.layers.{layer}.self_attn.indexer."
        rotate = rotate_tail if c.get("indexer_rope_interleave") else rotate_halves

        def rotate_start(heads: Tensor) -> Tensor:
            start, rest = heads.tensor_split([c["qk_rope_head_dim"]], -1)
            return torch.cat([rotate(start, torch.arange(len(x)), self.omega()), rest], -1)

        queries = self.linear(p + "wq_b", query_latent).unflatten(1, (-1, c["index_head_dim"]))
        keys = self.linear(p + "wk", x)
        keys = self.norm(p + "k_norm", keys - keys.mean(-1, keepdim=True), 1e-6)
        keys = rotate_start(keys + self.w[p + "k_norm.bias"])
        weights, visible = self.linear(p + "weights_proj", x), causal_mask(len(x))
        return self.choose_keys(
            layer, rotate_start(queries), keys, weights, visible, c["index_topk"]
        )

    def attention(self, layer: int, x: Tensor, visible: Tensor) -> tuple[Tensor, Tensor]:
        """Takes the keys that the layer before read, and gives those that this one did."""
        c, p, positions = self.c, f"model.layers.{layer}.self_attn.", torch.arange(len(x))
        eps = 1e-6 if c["model_type"] == "kimi_k2" else self.eps
        query_latent = self.norm(p + "q_a_layernorm", self.linear(p + "q_a_proj", x), eps)
        q = self.linear(p + "q_b_proj", query_latent).view(len(x), c["num_attention_heads"], -1)
        q = rotate_tail(q, positions, self.omega())
        rows = rotate_tail(self.linear(p + "kv_a_proj_with_mqa", x), positions, self.omega())
        if self.has_indexer(layer):
            visible = self.select(layer, x, query_latent)
        out = attend_to_latents(self, p, q, rows, eps, visible, self.scaling())
        return self.linear(p + "o_proj", out.flatten(1)), visible

    def feed_forward(self, p: str, x: Tensor) -> Tensor:
        hidden = F.silu(self.linear(p + "gate_proj", x)) * self.linear(p + "up_proj", x)
        return self.linear(p + "down_proj", hidden)

    def experts(self, layer: int, x: Tensor) -> Tensor:
        c, p = self.c, f"model.layers.{layer}.mlp."
        scores = self.unrounded_linear(p + "gate", x).sigmoid()
        ranks = scores + self.w[p + "gate.e_score_correction_bias"]
        if c["n_group"] > 1:
            ranks = self.in_best_groups(layer, ranks)
        chosen = self.choose(f"experts.{layer}", ranks, c["num_experts_per_tok"])
        shares = scores * chosen
        if c["norm_topk_prob"]:
            shares = shares / shares.sum(-1, keepdim=True)
        y = self.feed_forward(p + "shared_experts.", x)
        for e, rows in enumerate(chosen.T):
            out = self.feed_forward(f"{p}experts.{e}.", x[rows])
            y[rows] += c["routed_scaling_factor"] * shares[rows, e, None] * out
        return y

    def run_layers(self, layers: range, residual: Tensor) -> Tensor:
        visible = causal_mask(len(residual))
        for layer in layers:
            p = f"model.layers.{layer}."
            x = self.norm(p + "input_layernorm", residual)
            out, visible = self.attention(layer, x, visible)
            residual = residual + out
            x = self.norm(p + "post_attention_layernorm", residual)
            if layer < self.c["first_k_dense_replace"]:
                residual = residual + self.feed_forward(p + "mlp.", x)
            else:
                residual = residual + self.experts(layer, x)
        return residual

    def output(self, ids: Tensor) -> Tensor:
        residual = self.w["model.embed_tokens.weight"][ids]
        return self.norm(
            "model.norm", self.run_layers(range(self.c["num_hidden_layers"]), residual)
        )

    def logits(self, ids: Tensor) -> Tensor:
        return self.linear("lm_head", self.output(ids))

    def draft_logits(self, ids: Tensor, position: int) -> Tensor | None:
        if not self.c.get("num_nextn_predict_layers"):
            return None
        number = self.c["num_hidden_layers"]
        p = f"model.layers.{number}."

        def layer(tokens: Tensor, before: Tensor) -> Tensor:
            embedded = self.norm(p + "enorm", self.w["model.embed_tokens.weight"][tokens])
            x = self.linear(p + "eh_proj", torch.cat([embedded, self.norm(p + "hnorm", before)], 1))
            return self.norm(p + "shared_head.norm", self.run_layers(range(number, number + 1), x))

        return self.linear("lm_head", chained_guesses(self.output(ids), ids, position, layer))
