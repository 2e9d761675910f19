"""Writes seeded DeepSeek V4, Kimi and Ling checkpoints of any size, without the engine's help."""

import json
import math

import torch
from checkpoints import join, shard, split, write_tensors

DTYPE_NAMES = {
    torch.float32: "F32",
    torch.float16: "F16",
    torch.bfloat16: "BF16",
    torch.float8_e4m3fn: "F8_E4M3",
    torch.float8_e8m0fnu: "F8_E8M0",
    torch.int8: "I8",
    torch.uint8: "U8",
    torch.int64: "I64",
}

DENSE_NAMES = ("gate_proj", "up_proj", "down_proj")


class RandomTensors:
    """A matrix's storage is `plain`, or one of "fp8", "fp8-f32-scales", "fp4" and "packed-fp4"."""

    def __init__(self, plain, prefix=""):
        self.plain, self.prefix, self.tensors = plain, prefix, {}
        self.rng = torch.Generator().manual_seed(0)

    def add(self, name, tensor):
        self.tensors[self.prefix + name] = tensor

    def normal(self, *shape):
        return torch.randn(shape, generator=self.rng)

    def values(self, name, *shape, mean=0, spread=1, dtype=torch.float32):
        self.add(name, (mean + spread * self.normal(*shape)).to(dtype))

    def gains(self, stem, width):
        self.values(stem + ".weight", width, mean=1, spread=0.2, dtype=self.plain)

    def powers_of_two(self, near, *shape):
        """As E8M0 bytes."""
        steps = torch.randint(-1, 2, shape, generator=self.rng)
        return (127 + round(math.log2(near)) + steps).to(torch.uint8)

    def matrix(self, stem, rows, cols, storage=None):
        spread = cols**-0.5
        if storage is None:
            self.values(stem + ".weight", rows, cols, spread=spread, dtype=self.plain)
        elif storage in ("fp8", "fp8-f32-scales"):
            self.values(stem + ".weight", rows, cols, spread=64, dtype=torch.float8_e4m3fn)
            blocks = (math.ceil(rows / 128), math.ceil(cols / 128))
            if storage == "fp8":
                scales = self.powers_of_two(spread / 80, *blocks)
                self.add(stem + ".scale", scales.view(torch.float8_e8m0fnu))
            else:
                self.values(stem + ".scale", *blocks, mean=spread / 64, spread=spread / 256)
        else:
            codes = torch.randint(256, (rows, cols // 2), generator=self.rng).to(torch.uint8)
            scales = self.powers_of_two(spread / 4, rows, cols // 32)
            if storage == "fp4":
                self.add(stem + ".weight", codes.view(torch.int8))
                self.add(stem + ".scale", scales.view(torch.float8_e8m0fnu))
            else:
                self.add(stem + ".weight_packed", codes)
                self.add(stem + ".weight_scale", scales)

    def feed_forward(self, p, width, hidden, names=("w1", "w3", "w2"), storage=None):
        self.matrix(p + names[0], hidden, width, storage)
        self.matrix(p + names[1], hidden, width, storage)
        self.matrix(p + names[2], width, hidden, storage)

    def delta_attention(self, p, width, heads, head, taps, full_rank, rates_shape):
        """`full_rank` names the projections, of "f" and "g", that are not factored."""
        channels = heads * head
        for n in "qkv":
            self.matrix(f"{p}{n}_proj", channels, width)
            name = f"{p}{n}_conv1d.weight"
            self.values(name, channels, 1, taps, spread=taps**-0.5, dtype=self.plain)
        for n in "fg":
            if n in full_rank:
                self.matrix(f"{p}{n}_proj", channels, width)
            else:
                self.matrix(f"{p}{n}_a_proj", head, width)
                self.matrix(f"{p}{n}_b_proj", channels, head)
        self.values(p + "dt_bias", channels, mean=-3)
        self.values(p + "A_log", *rates_shape, spread=0.3)
        self.matrix(p + "b_proj", heads, width)
        self.gains(p + "o_norm", head)
        self.matrix(p + "o_proj", width, channels)

    def latent_attention(self, p, c, output, gates):
        width, heads, latent = c["hidden_size"], c["num_attention_heads"], c["kv_lora_rank"]
        own, shared, value = c["qk_nope_head_dim"], c["qk_rope_head_dim"], c["v_head_dim"]
        if rank := c.get("q_lora_rank"):
            self.matrix(p + "q_a_proj", rank, width)
            self.gains(p + "q_a_layernorm", rank)
        self.matrix(p + ("q_b_proj" if rank else "q_proj"), heads * (own + shared), rank or width)
        self.matrix(p + "kv_a_proj_with_mqa", latent + shared, width)
        self.gains(p + "kv_a_layernorm", latent)
        self.matrix(p + "kv_b_proj", heads * (own + value), latent)
        self.matrix(p + output, width, heads * value)
        if gates:
            self.matrix(p + "g_proj", gates, width)


def deepseek_v4_tensors(c, plain, dense=None, routed=None):
    t = RandomTensors(plain)
    width, streams, head, rank = c["hidden_size"], c["hc_mult"], c["head_dim"], c["q_lora_rank"]
    heads, experts = c["num_attention_heads"], c["n_routed_experts"]

    def connection(p, gates, scales):
        t.values(p + "fn", gates, streams * width, spread=(streams * width) ** -0.5)
        t.values(p + "base", gates, spread=0.5)
        t.values(p + "scale", scales, mean=1, spread=0.2)

    def compressor(p, ratio, out):
        slot = 2 * out if ratio == 4 else out
        t.matrix(p + "compressor.wkv", slot, width)
        t.matrix(p + "compressor.wgate", slot, width)
        t.values(p + "compressor.ape", ratio, slot)
        t.gains(p + "compressor.norm", out)

    def attention(p, ratio):
        groups, index_heads, index_head = c["o_groups"], c["index_n_heads"], c["index_head_dim"]
        t.matrix(p + "wq_a", rank, width, dense)
        t.gains(p + "q_norm", rank)
        t.matrix(p + "wq_b", heads * head, rank, dense)
        t.matrix(p + "wkv", head, width, dense)
        t.gains(p + "kv_norm", head)
        t.values(p + "attn_sink", heads, mean=1)
        t.matrix(p + "wo_a", groups * c["o_lora_rank"], heads * head // groups, dense)
        t.matrix(p + "wo_b", width, groups * c["o_lora_rank"], dense)
        if ratio:
            compressor(p, ratio, head)
        if ratio == 4:
            compressor(p + "indexer.", ratio, index_head)
            t.matrix(p + "indexer.wq_b", index_heads * index_head, rank, dense)
            t.matrix(p + "indexer.weights_proj", index_heads, width)

    def mixture(p, by_token):
        hidden = c["moe_intermediate_size"]
        t.matrix(p + "gate", experts, width)
        if by_token:
            table = t.normal(c["vocab_size"], experts).topk(c["num_experts_per_tok"]).indices
            t.add(p + "gate.tid2eid", table)
        else:
            t.values(p + "gate.bias", experts, spread=0.1)
        for e in range(experts):
            t.feed_forward(f"{p}experts.{e}.", width, hidden, storage=routed)
        if shared := c["n_shared_experts"]:
            t.feed_forward(p + "shared_experts.", width, shared * hidden, storage=dense)

    t.matrix("embed", c["vocab_size"], width)
    for layer in range(c["num_hidden_layers"]):
        p = f"layers.{layer}."
        for part in ("attn", "ffn"):
            connection(f"{p}hc_{part}_", streams * (streams + 2), 3)
            t.gains(f"{p}{part}_norm", width)
        attention(p + "attn.", c["compress_ratios"][layer])
        mixture(p + "ffn.", layer < c["num_hash_layers"])
    connection("hc_head_", streams, 1)
    t.gains("norm", width)
    if not c.get("tie_word_embeddings"):
        t.matrix("head", c["vocab_size"], width)
    return t.tensors


def kimi_tensors(config, plain, routed=None):
    c = config.get("text_config", config)
    t = RandomTensors(plain, "language_model." if "text_config" in config else "")
    width, linear, sparse = c["hidden_size"], c["linear_attn_config"], c.get("dsa_config")

    def mixer(p):
        if c.get("attn_res_block_size"):
            t.gains(p + "_norm", width)
            t.matrix(p + "_proj", 1, width)

    def delta_attention(p):
        heads, head = linear["num_heads"], linear["head_dim"]
        full_rank = "g" if linear.get("use_full_rank_gate") else ""
        rates = [max(heads, head)] if t.prefix else [1, 1, heads, 1]
        t.delta_attention(p, width, heads, head, linear["short_conv_kernel_size"], full_rank, rates)

    def latent_attention(p, selects):
        values = c["num_attention_heads"] * c["v_head_dim"]
        t.latent_attention(p, c, "o_proj", values if c.get("mla_use_output_gate") else 0)
        if selects:
            index_heads, index_head = sparse["index_num_heads"], sparse["index_head_dim"]
            t.matrix(p + "indexer.wq_b", index_heads * index_head, c["q_lora_rank"])
            t.matrix(p + "indexer.wk", index_head, width)
            t.gains(p + "indexer.k_norm", index_head)
            t.values(p + "indexer.k_norm.bias", index_head, spread=0.2, dtype=plain)
            t.matrix(p + "indexer.weights_proj", index_heads, width)

    def mixture(p):
        hidden, latent = c["moe_intermediate_size"], c.get("routed_expert_hidden_size")
        t.matrix(p + "gate", c["num_experts"], width)
        t.values(p + "gate.e_score_correction_bias", c["num_experts"], spread=0.1)
        for e in range(c["num_experts"]):
            t.feed_forward(f"{p}experts.{e}.", latent or width, hidden, storage=routed)
        if shared := c["num_shared_experts"]:
            t.feed_forward(p + "shared_experts.", width, shared * hidden, DENSE_NAMES)
        if latent:
            t.matrix(p + "routed_expert_down_proj", latent, width)
            t.matrix(p + "routed_expert_up_proj", width, latent)
        if c.get("latent_moe_use_norm"):
            t.gains(p + "routed_expert_norm", latent)

    t.values("model.embed_tokens.weight", c["vocab_size"], width, dtype=plain)
    for layer in range(c["num_hidden_layers"]):
        p = f"model.layers.{layer}."
        mixer(p + "self_attention_res")
        t.gains(p + "input_layernorm", width)
        if layer + 1 in linear["kda_layers"]:
            delta_attention(p + "self_attn.")
        else:
            latent_attention(p + "self_attn.", sparse and layer + 1 in sparse["dsa_layers"])
        mixer(p + "mlp_res")
        t.gains(p + "post_attention_layernorm", width)
        if layer < c["first_k_dense_replace"]:
            t.feed_forward(p + "mlp.", width, c["intermediate_size"], DENSE_NAMES)
        else:
            mixture(p + "block_sparse_moe.")
    mixer("model.output_attn_res")
    t.gains("model.norm", width)
    t.matrix("lm_head", c["vocab_size"], width)
    return t.tensors


def ling_tensors(c, plain, routed=None):
    t = RandomTensors(plain)
    width, heads, layers = c["hidden_size"], c["num_attention_heads"], c["num_hidden_layers"]
    group, full_rank = c["layer_group_size"], "fg" if c.get("no_kda_lora") else ""
    gates = {None: 0, "head_wise": heads, "element_wise": heads * c["v_head_dim"]}[
        c.get("gated_attention_proj_granularity_type")
    ]

    def mixture(p):
        t.matrix(p + "gate", c["num_experts"], width)
        t.values(p + "gate.expert_bias", c["num_experts"], spread=0.1)
        for e in range(c["num_experts"]):
            hidden = c["moe_intermediate_size"]
            t.feed_forward(f"{p}experts.{e}.", width, hidden, DENSE_NAMES, routed)
        if shared := c["num_shared_experts"]:
            hidden = shared * c["moe_shared_expert_intermediate_size"]
            t.feed_forward(p + "shared_experts.", width, hidden, DENSE_NAMES)

    t.values("model.word_embeddings.weight", c["vocab_size"], width, spread=0.3, dtype=plain)
    for layer in range(layers):
        p = f"model.layers.{layer}."
        t.gains(p + "input_layernorm", width)
        if (layer + 1) % group and layer < layers - layers % group:
            head, taps = c["head_dim"], c["short_conv_kernel_size"]
            t.delta_attention(p + "attention.", width, heads, head, taps, full_rank, [heads])
        else:
            t.latent_attention(p + "attention.", c, "dense", gates)
        t.gains(p + "post_attention_layernorm", width)
        if layer < c["first_k_dense_replace"]:
            t.feed_forward(p + "mlp.", width, c["intermediate_size"], DENSE_NAMES)
        else:
            mixture(p + "mlp.")
    if c.get("num_nextn_predict_layers"):
        t.matrix(f"model.layers.{layers}.eh_proj", width, 2 * width)
    t.gains("model.norm", width)
    if not c.get("tie_word_embeddings"):
        t.matrix("lm_head", c["vocab_size"], width)
    return t.tensors


def write_checkpoint(folder, config, tensors):
    """Nothing is aligned, and dealing the tensors out to shards parts a matrix from its scales."""
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(config))
    stored = {
        name: (DTYPE_NAMES[t.dtype], t.shape, t.contiguous().view(torch.uint8).numpy().tobytes())
        for name, t in tensors.items()
    }
    write_tensors(folder / "model.safetensors", stored)
    for path in shard(folder, 3):
        join(path, *split(path), odd_header=True)
