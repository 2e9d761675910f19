"""Latent attention, as DeepSeek V3, Kimi and Ling share it. It builds each head's keys."""

import math

import torch
from torch import Tensor

from .checkpoint import Config
from .model import Model
from .rotary import scaling_type


def attend_to_latents(
    model: Model, p: str, q: Tensor, rows: Tensor, eps: float, visible: Tensor, scaling: Config
) -> Tensor:
    """q [tokens, heads, own + shared] and rows [tokens, latent + shared], both already rotated.

    Gives [tokens, heads, value], before any gate.
    """
    c = model.c
    own, shared = c["qk_nope_head_dim"], c["qk_rope_head_dim"]
    q_own, q_shared = q.split([own, shared], -1)
    latent, k_shared = rows.split([c["kv_lora_rank"], shared], -1)
    latent = model.stored_as_bf16(model.norm(p + "kv_a_layernorm", latent, eps))
    expand = model.w[p + "kv_b_proj.weight"].unflatten(0, (c["num_attention_heads"], -1))
    to_key, to_value = expand.split([own, c["v_head_dim"]], 1)  # [head, out, latent]

    scores = torch.einsum("thd,shd->hts", q_own, torch.einsum("hdc,sc->shd", to_key, latent))
    scores += torch.einsum("thd,sd->hts", q_shared, model.stored_as_bf16(k_shared))
    if scaling_type(scaling) == "yarn":
        scores *= (1 + 0.1 * scaling["mscale_all_dim"] * math.log(scaling["factor"])) ** 2
    shares = (scores / math.sqrt(own + shared)).where(visible, -math.inf).softmax(-1)
    mixed = model.input_to(p + "kv_b_proj", shares @ latent)
    return torch.einsum("htc,hdc->thd", mixed, to_value)
