"""Kimi Linear, K3 and K3.1. A config numbers layers from 1, and tensor names from 0."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from .latent import attend_to_latents
from .model import Model, causal_mask

DENSE_NAMES = ("gate_proj", "up_proj", "down_proj")


class Kimi(Model):
    def as_vendor_indexes(self, x: Tensor) -> Tensor:
        return self.stored_as_bf16(x)

    def convolve(self, name: str, x: Tensor) -> Tensor:
        taps = self.w[name + ".weight"][:, 0].T  # the last meets the current token
        past = F.pad(x, (0, 0, len(taps) - 1, 0))
        return F.silu(sum(past[j : j + len(x)] * tap for j, tap in enumerate(taps)))

    def delta_rule(self, p: str, x: Tensor, z: Tensor, bound: float | None) -> Tensor:
        """The heads' normalised outputs, [tokens, channels]. Their decay comes from z."""
        heads, width = len(self.w[p + "b_proj.weight"]), len(self.w[p + "o_norm.weight"])
        shape = (len(x), heads, width)
        q, k, v = (
            self.convolve(f"{p}{n}_conv1d", self.linear(f"{p}{n}_proj", x)).view(shape)
            for n in "qkv"
        )
        q, k = (t * torch.rsqrt(t.square().sum(-1, keepdim=True) + 1e-6) for t in (q, k))

        z = z + self.w[p + "dt_bias"]
        rate = self.w[p + "A_log"].flatten()[:heads, None].exp()
        if bound:
            decay = (bound * torch.sigmoid(rate * z.view(shape))).exp()
        else:
            decay = (-rate * F.softplus(z.view(shape))).exp()
        strength = self.linear(p + "b_proj", x).sigmoid()

        state, out = x.new_zeros(heads, width, width), torch.empty_like(v)  # [head, key, value]
        for t in range(len(x)):
            state = state * decay[t, :, :, None]
            error = v[t] - (k[t, :, :, None] * state).sum(1)
            state = state + k[t, :, :, None] * (strength[t, :, None] * error)[:, None]
            out[t] = (q[t, :, :, None] * state).sum(1)

        return self.norm(p + "o_norm", out / math.sqrt(width)).flatten(1)

    def delta_attention(self, p: str, x: Tensor) -> Tensor:
        c = self.c["linear_attn_config"]
        z = self.linear(p + "f_b_proj", self.linear(p + "f_a_proj", x))
        out = self.delta_rule(p, x, z, c.get("gate_lower_bound"))
        if c.get("use_full_rank_gate"):
            gate = self.linear(p + "g_proj", x)
        else:
            gate = self.linear(p + "g_b_proj", self.linear(p + "g_a_proj", x))
        return self.linear(p + "o_proj", out * gate.sigmoid())

    def select(self, layer: int, x: Tensor, query_latent: Tensor) -> Tensor:
        c, p = self.c["dsa_config"], f"model.layers.{layer}.self_attn.indexer."
        queries = self.linear(p + "wq_b", query_latent).unflatten(1, (-1, c["index_head_dim"]))
        keys = self.linear(p + "wk", x)
        keys = self.norm(p + "k_norm", keys - keys.mean(-1, keepdim=True))
        keys = keys + self.w[p + "k_norm.bias"]
        weights = self.linear(p + "weights_proj", x)
        return self.choose_keys(layer, queries, keys, weights, causal_mask(len(x)), c["index_topk"])

    def latent_attention(self, layer: int, x: Tensor) -> Tensor:
        c, p, sparse = self.c, f"model.layers.{layer}.self_attn.", self.c.get("dsa_config")
        eps = self.eps if sparse else 1e-6
        if c.get("q_lora_rank"):
            query_latent = self.norm(p + "q_a_layernorm", self.linear(p + "q_a_proj", x), eps)
            q = self.linear(p + "q_b_proj", query_latent)
        else:
            query_latent, q = x, self.linear(p + "q_proj", x)
        q = q.view(len(x), c["num_attention_heads"], -1)
        rows = self.linear(p + "kv_a_proj_with_mqa", x)
        selects = sparse and layer + 1 in sparse["dsa_layers"]
        visible = self.select(layer, x, query_latent) if selects else causal_mask(len(x))
        out = attend_to_latents(self, p, q, rows, eps, visible, {}).flatten(1)
        if c.get("mla_use_output_gate"):
            out = out * self.linear(p + "g_proj", x).sigmoid()
        return self.linear(p + "o_proj", out)

    def feed_forward(self, p: str, x: Tensor, names: tuple[str, str, str] = DENSE_NAMES) -> Tensor:
        gate, up = self.linear(p + names[0], x), self.linear(p + names[1], x)
        if self.c["hidden_act"] == "situ":
            a, b = self.c["activation_situ_beta"], self.c["activation_situ_linear_beta"]
            hidden = a * torch.tanh(gate / a) * gate.sigmoid() * b * torch.tanh(up / b)
        else:
            hidden = F.silu(gate) * up
        return self.linear(p + names[2], hidden)

    def experts(self, layer: int, x: Tensor) -> Tensor:
        c, p, k = self.c, f"model.layers.{layer}.block_sparse_moe.", self.c["num_experts_per_token"]
        scores = self.unrounded_linear(p + "gate", x).sigmoid()
        bias = self.w[p + "gate.e_score_correction_bias"]
        chosen = self.choose(f"experts.{layer}", scores + bias, k)
        shares = scores * chosen
        if c["moe_renormalize"] and k > 1:
            shares = shares / (shares.sum(-1, keepdim=True) + 1e-20)
        shares = shares * c["routed_scaling_factor"]

        in_latent = c.get("routed_expert_hidden_size") is not None
        z = self.linear(p + "routed_expert_down_proj", x) if in_latent else x
        y = torch.zeros_like(z)
        for e, rows in enumerate(chosen.T):
            out = self.feed_forward(f"{p}experts.{e}.", z[rows], ("w1", "w3", "w2"))
            y[rows] += shares[rows, e, None] * out
        if in_latent:
            if c.get("latent_moe_use_norm"):
                y = self.norm(p + "routed_expert_norm", y)
            y = self.linear(p + "routed_expert_up_proj", y)
        return y + self.feed_forward(p + "shared_experts.", x) if c["num_shared_experts"] else y

    def mix(self, name: str, blocks: list[Tensor], running: Tensor) -> Tensor:
        """Attention Residuals: a softmax over the finished blocks and the running one."""
        if not blocks:
            return running
        sources = torch.stack([*blocks, running])
        scores = self.unrounded_linear(name + "_proj", self.norm(name + "_norm", sources))
        return (scores.softmax(0) * sources).sum(0)

    def logits(self, ids: Tensor) -> Tensor:
        c, block_size = self.c, self.c.get("attn_res_block_size")
        blocks: list[Tensor] = []
        running = self.w["model.embed_tokens.weight"][ids]
        for layer in range(c["num_hidden_layers"]):
            p = f"model.layers.{layer}."
            x = self.mix(p + "self_attention_res", blocks, running)
            x = self.norm(p + "input_layernorm", x)
            if block_size and layer % block_size == 0:
                blocks, running = [*blocks, running], torch.zeros_like(running)
            if layer + 1 in c["linear_attn_config"]["kda_layers"]:
                running = running + self.delta_attention(p + "self_attn.", x)
            else:
                running = running + self.latent_attention(layer, x)

            x = self.norm(p + "post_attention_layernorm", self.mix(p + "mlp_res", blocks, running))
            if layer < c["first_k_dense_replace"]:
                running = running + self.feed_forward(p + "mlp.", x)
            else:
                running = running + self.experts(layer, x)
        x = self.mix("model.output_attn_res", blocks, running)
        return self.linear("lm_head", self.norm("model.norm", x))
