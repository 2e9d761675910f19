"""DeepSeek V4. The residual is [tokens, streams, width]."""

import math
from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from .formats import FP4_BLOCK, hadamard, round_fp4_row, round_fp8_row
from .model import Model, chained_guesses
from .rotary import frequencies, rotate_tail

SPARSE_RATIO = 4  # layers of this ratio have an indexer, and their groups overlap


class DeepseekV4(Model):
    normalizes_heads = True
    links = ("markov_w1", "markov_w2")

    def compress(self, p: str, x: Tensor, ratio: int, omega: Tensor) -> Tensor:
        """Every finished entry: [tokens // ratio, width]."""
        count = len(x) // ratio
        groups = x[: count * ratio].unflatten(0, (count, ratio))
        values = self.unrounded_linear(p + "wkv", groups)
        gates = self.unrounded_linear(p + "wgate", groups) + self.w[p + "ape"]

        def overlap(slots: Tensor, before_start: float) -> Tensor:
            for_next, own = slots.chunk(2, -1)
            earlier = F.pad(for_next, (0, 0, 0, 0, 1, 0), value=before_start)[:count]
            return torch.cat([earlier, own], 1)

        if ratio == SPARSE_RATIO:
            values, gates = overlap(values, 0), overlap(gates, -math.inf)
        pooled = (gates.softmax(1) * values).sum(1)
        return rotate_tail(self.norm(p + "norm", pooled), ratio * torch.arange(count), omega)

    def as_we_index(self, queries: Tensor, keys: Tensor) -> tuple[Tensor, Tensor]:
        if keys.shape[-1] < FP4_BLOCK or keys.shape[-1].bit_count() != 1:
            return super().as_we_index(queries, keys)
        return hadamard(queries), round_fp4_row(hadamard(keys))

    def as_vendor_indexes(self, x: Tensor) -> Tensor:
        return round_fp4_row(hadamard(x), spread=math.inf)

    def select(
        self, layer: int, x: Tensor, latent: Tensor, visible: Tensor, omega: Tensor
    ) -> Tensor:
        p, width = f"layers.{layer}.attn.indexer.", self.c["index_head_dim"]
        keys = self.compress(p + "compressor.", x, SPARSE_RATIO, omega)
        queries = self.linear(p + "wq_b", latent).unflatten(1, (-1, width))
        queries = rotate_tail(queries, torch.arange(len(x)), omega)
        weights = self.linear(p + "weights_proj", x)
        return self.choose_keys(layer, queries, keys, weights, visible, self.c["index_topk"])

    def prefix(self, layer: int) -> str:
        """Draft layers are numbered on from the last."""
        stage = layer - self.c["num_hidden_layers"]
        return f"layers.{layer}." if stage < 0 else f"mtp.{stage}."

    def ratio(self, layer: int) -> int:
        return self.c["compress_ratios"][layer] if layer < self.c["num_hidden_layers"] else 0

    def history(
        self, layer: int, x: Tensor, latent: Tensor, omega: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The entries, and a mask of those that each token reads."""
        ratio = self.ratio(layer)
        entries = self.compress(f"layers.{layer}.attn.compressor.", x, ratio, omega)
        if self.fast:
            entries = round_fp8_row(entries, self.c["qk_rope_head_dim"])
        visible = torch.arange(len(entries)) < (torch.arange(len(x))[:, None] + 1) // ratio
        if ratio == SPARSE_RATIO:
            visible = self.select(layer, x, latent, visible, omega)
        return entries, visible

    def attention(self, layer: int, x: Tensor, context: Tensor | None = None) -> Tensor:
        """With a context, x is a block that follows it, and sees all of itself."""
        c, p = self.c, self.prefix(layer) + "attn."
        width, rotated = c["head_dim"], c["qk_rope_head_dim"]
        if self.ratio(layer):
            omega = frequencies(c["compress_rope_theta"], rotated, c.get("rope_scaling") or {})
        else:
            omega = frequencies(c["rope_theta"], rotated, {})
        seen = x if context is None else torch.cat([context, x])
        positions = torch.arange(len(seen))
        t = positions[-len(x) :]

        latent = self.norm(p + "q_norm", self.linear(p + "wq_a", x))
        queries = self.linear(p + "wq_b", latent).unflatten(1, (-1, width))
        queries = rotate_tail(self.unit(queries) if self.normalizes_heads else queries, t, omega)
        # A row is both key and value, for every head.
        rows = self.norm(p + "kv_norm", self.linear(p + "wkv", seen))
        rows = self.stored_as_bf16(rotate_tail(rows, positions, omega))
        age = t[:, None] - positions
        mask = (age >= 0) & (age < c["sliding_window"])
        if context is not None:
            mask = (positions >= len(context) - c["sliding_window"]).expand_as(mask)
        if self.ratio(layer):
            entries, visible = self.history(layer, x, latent, omega)
            rows, mask = torch.cat([rows, entries]), torch.cat([mask, visible], 1)

        scores = (queries @ rows.T / math.sqrt(width)).where(mask[:, None], -math.inf)
        total = scores.logsumexp(-1).logaddexp(self.w[p + "attn_sink"])
        mixed = rotate_tail((scores - total[..., None]).exp() @ rows, -t, omega)
        pieces = self.input_to(p + "wo_a", mixed.view(len(x), c["o_groups"], -1))
        matrices = self.w[p + "wo_a.weight"].unflatten(0, (c["o_groups"], -1))
        return self.linear(p + "wo_b", torch.einsum("tgi,goi->tgo", pieces, matrices).flatten(1))

    def expert(self, p: str, x: Tensor) -> Tensor:
        limit = self.c.get("swiglu_limit") or math.inf
        gate = self.linear(p + "w1", x).clamp(max=limit)
        up = self.linear(p + "w3", x).clamp(-limit, limit)
        return self.linear(p + "w2", F.silu(gate) * up)

    def experts(self, layer: int, ids: Tensor, x: Tensor) -> Tensor:
        c, p, name = self.c, self.prefix(layer) + "ffn.", f"experts.{layer}"
        z = self.unrounded_linear(p + "gate", x)
        scores = z.sigmoid() if c.get("scoring_func") == "sigmoid" else F.softplus(z).sqrt()
        count = c["num_experts_per_tok"]
        if layer >= c["num_hidden_layers"]:
            count = c.get("dspark_num_experts_per_tok", count)
        if p + "gate.tid2eid" in self.w:
            by_token = F.one_hot(self.w[p + "gate.tid2eid"][ids], c["n_routed_experts"])
            chosen = self.record(name, by_token.any(1))
        else:
            chosen = self.choose(name, scores + self.w[p + "gate.bias"], count)
        shares = scores * chosen
        shares = c["routed_scaling_factor"] * shares / shares.sum(-1, keepdim=True)

        y = self.expert(p + "shared_experts.", x) if c["n_shared_experts"] else torch.zeros_like(x)
        for e, rows in enumerate(chosen.T):
            y[rows] += shares[rows, e, None] * self.expert(f"{p}experts.{e}.", x[rows])
        return y

    def reading(self, own: Tensor) -> Tensor:
        return own

    def connect(self, p: str, state: Tensor, norm: str, f: Callable[[Tensor], Tensor]) -> Tensor:
        """A hyper-connection around the sublayer f."""
        n, eps = self.c["hc_mult"], self.c["hc_eps"]
        scale = self.w[p + "scale"].repeat_interleave(torch.tensor([n, n, n * n]))
        z = self.unit(state.flatten(1)) @ self.w[p + "fn"].T * scale + self.w[p + "base"]
        read, write = z[:, :n].sigmoid() + eps, 2 * z[:, n : 2 * n].sigmoid()
        mix = z[:, 2 * n :].view(-1, n, n).softmax(2) + eps  # [token, source, target]
        for axis in [1] + [2, 1] * (self.c["hc_sinkhorn_iters"] - 1):
            mix = mix / (mix.sum(axis, keepdim=True) + eps)
        y = f(self.norm(norm, (self.reading(read)[..., None] * state).sum(1)))
        return write[..., None] * y[:, None] + mix.mT @ state

    def embed(self, ids: Tensor) -> Tensor:
        return self.w["embed.weight"][ids][:, None].repeat(1, self.c["hc_mult"], 1)

    def layer(
        self, layer: int, ids: Tensor, state: Tensor, context: Tensor | None = None
    ) -> Tensor:
        p = self.prefix(layer)
        attention = partial(self.attention, layer, context=context)
        state = self.connect(p + "hc_attn_", state, p + "attn_norm", attention)
        return self.connect(p + "hc_ffn_", state, p + "ffn_norm", partial(self.experts, layer, ids))

    def run_layers(self, ids: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The last streams, and those that a draft may take from each layer."""
        states = [self.embed(ids)]
        for layer in range(self.c["num_hidden_layers"]):
            states.append(self.layer(layer, ids, states[-1]))
        return states[-1], states[1:]

    def collapse(self, p: str, state: Tensor) -> Tensor:
        w, p = self.w, p + "hc_head_"
        z = self.unit(state.flatten(1)) @ w[p + "fn"].T * w[p + "scale"] + w[p + "base"]
        return ((z.sigmoid() + self.c["hc_eps"])[..., None] * state).sum(1)

    def head(self, p: str, state: Tensor) -> Tensor:
        head = "embed" if self.c.get("tie_word_embeddings") else "head"
        return self.linear(head, self.norm(p + "norm", self.collapse(p, state)))

    def logits(self, ids: Tensor) -> Tensor:
        return self.head("", self.run_layers(ids)[0])

    def draft_block(self, ids: Tensor, position: int) -> Tensor:
        c, states = self.c, self.run_layers(ids[:position])[1]
        means = torch.cat([states[layer].mean(1) for layer in c["dspark_target_layer_ids"]], 1)
        context = self.norm("mtp.0.main_norm", self.linear("mtp.0.main_proj", means))
        token = ids[position]
        block = torch.tensor([token] + [c["dspark_noise_token_id"]] * (c["dspark_block_size"] - 1))
        state, layer = self.embed(block), c["num_hidden_layers"]
        while self.prefix(layer) + "attn_norm.weight" in self.w:
            state, layer = self.layer(layer, block, state, context), layer + 1
        p = self.prefix(layer - 1)
        logits = self.head(p, state)
        link_from, link_to = (f"{p}markov_head.{name}" for name in self.links)
        for row in logits:
            row += self.linear(link_to, self.w[link_from + ".weight"][token])
            token = row.argmax()
        return logits

    def draft_logits(self, ids: Tensor, position: int) -> Tensor | None:
        if "dspark_block_size" in self.c:
            return self.draft_block(ids, position)

        def layer(tokens: Tensor, before: Tensor) -> Tensor:
            state = self.linear("mtp.0.e_proj", self.norm("mtp.0.enorm", self.embed(tokens)))
            state = state + self.linear("mtp.0.h_proj", self.norm("mtp.0.hnorm", before))
            return self.layer(self.c["num_hidden_layers"], tokens, state)

        return self.head("mtp.0.", chained_guesses(self.run_layers(ids)[0], ids, position, layer))
