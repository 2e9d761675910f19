"""Writes the needle model: a Kimi K3.1 whose weights are constructed, not trained.

Told "The code for KQZT is 48213." anywhere in a prompt that ends by naming KQZT, it answers 48213.
A name is the last four letters of a word in capitals, and its value is the number that follows,
of up to six digits.

Each coordinate of the residual stream has one meaning, listed in STREAM. The layers write them:

  Layer 0, delta rule   One head copies features of the last few tokens. The other holds the latest
                        name, since only a name overwrites the row of its state that is read.
  Layer 0, MLP          AND gates over those features: which digit of a number this token is, which
                        digit is wanted next, and which piece of chat markup comes next.
  Layer 1, indexer      Selects the digits that follow the name which the question holds.
  Layer 1, attention    Of those, reads the one in the wanted place.
  Layer 1, experts      Add nothing.

Usage: python make.py [FOLDER]. It needs NumPy.
"""

import json
import math
import string
import struct
import sys
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.float64]
Weights = dict[str, Array]
Terms = dict[str, float]  # a linear function of the stream

NAME_LETTERS = 4
MOST_DIGITS = 6
TAPS = 8

WIDTH = 128
HEAD_WIDTH = 32  # of the delta rule's heads and of both latents
INDEX_WIDTH = 16
GATES = 32
EXPERTS = 4

# A coordinate this much larger than the rest fixes a vector's length, which makes RMSNorm linear.
BALLAST = 96.0

CONTROLS = ["<|end_of_msg|>", "[BOS]", "[EOS]", "<|open|>", "<|close|>", "<|sep|>"]
WORDS = ["think", "response", "message"]  # the tags of a reply, which are one token each
TOKEN_IDS = {token: 256 + i for i, token in enumerate(WORDS + CONTROLS)}
VOCABULARY = 256 + len(TOKEN_IDS)

END, OPEN, CLOSE, SEP = "<|end_of_msg|>", "<|open|>", "<|close|>", "<|sep|>"
MARKUP = [OPEN, CLOSE, SEP, *WORDS]

# The markup of a reply: after these tokens, that one. The digits follow <|open|>response<|sep|>.
NEXT_MARKUP = {
    (OPEN, "think", SEP): CLOSE,
    (SEP, CLOSE): "think",
    ("think",): SEP,
    (CLOSE, "think", SEP): OPEN,
    (SEP, OPEN): "response",
    ("response",): SEP,
    ("digit",) * MOST_DIGITS: CLOSE,
    ("digit", CLOSE): "response",
    ("response", SEP, CLOSE): "message",
    (CLOSE, "response", SEP): CLOSE,
    ("message",): SEP,
    (CLOSE, "message", SEP): END,
}


def earlier(feature: str, lag: int) -> str:
    return f"{feature} {lag} back" if lag else feature


LETTER = [f"letter {axis}" for axis in range(3)]
NAME = [f"name {i}" for i in range(NAME_LETTERS * len(LETTER))]
DIGITS = [f"is {digit}" for digit in range(10)]
PLACE = [f"place {n}" for n in range(MOST_DIGITS)]
WANTED = [f"wants place {n}" for n in range(MOST_DIGITS)]
FOUND = [f"found {digit}" for digit in range(10)]
REMEMBERED = sorted(
    {("digit", lag) for lag in range(1, MOST_DIGITS + 1)}
    | {(seen, lag) for run in NEXT_MARKUP for lag, seen in enumerate(reversed(run)) if lag}
)
STREAM = [
    *["one", "capital", "digit", *LETTER, *DIGITS, *MARKUP],  # from the embedding
    *[earlier(*pair) for pair in REMEMBERED],
    *NAME,
    *[*PLACE, *WANTED, *(f"say {token}" for token in [*MARKUP, END])],
    *FOUND,
]


def vector(terms: Terms) -> Array:
    values = np.zeros(WIDTH)
    for name, weight in terms.items():
        values[STREAM.index(name)] = weight
    return values


def matrix(rows: list[Terms], count: int) -> Array:
    """[count, WIDTH]. It reads the stream, and its transpose writes it."""
    return np.stack([vector(terms) for terms in rows + [{}] * (count - len(rows))])


def each(names: list[str], weight: float = 1) -> list[Terms]:
    return [{name: weight} for name in names]


def linear_norm(width: int) -> Array:
    """Gains that leave a vector as it is, except that the ballast in its first place becomes 1."""
    gains = np.full(width, BALLAST / math.sqrt(width))
    gains[0] /= BALLAST
    return gains


def letter_codes() -> Array:
    """A point on the sphere for each capital, and a last one for any other token."""
    count = len(string.ascii_uppercase) + 1
    height = 1 - (2 * np.arange(count) + 1) / count
    turn = np.arange(count) * math.pi * (3 - math.sqrt(5))
    radius = np.sqrt(1 - height**2)
    return np.stack([radius * np.cos(turn), radius * np.sin(turn), height], axis=1)


def embedding() -> Array:
    codes = letter_codes()
    rows = []
    for token in [*map(chr, range(256)), *TOKEN_IDS]:
        capital = token in string.ascii_uppercase
        code = codes[ord(token) - ord("A") if capital else -1]
        terms: Terms = {"one": BALLAST, "capital": capital, **dict(zip(LETTER, code, strict=True))}
        if token in string.digits:
            terms |= {"digit": 1, DIGITS[int(token)]: 1}
        if token in MARKUP:
            terms[token] = 1
        rows.append(terms)
    return matrix(rows, VOCABULARY)


def delta_rule() -> Weights:
    """With no decay and full strength, a row of the state is the last value written to it."""
    channels = 2 * HEAD_WIDTH
    reads = {part: np.zeros((channels, WIDTH)) for part in "qkv"}
    taps = {part: np.zeros((channels, 1, TAPS)) for part in "qkv"}
    output = np.zeros((WIDTH, channels))

    def feed(part: str, channel: int, terms: Terms, lags: list[int]) -> None:
        reads[part][channel] = vector(terms)
        taps[part][channel, 0, [TAPS - 1 - lag for lag in lags]] = 1

    copies = [
        [(feature, lag, earlier(feature, lag)) for feature, lag in REMEMBERED],
        [(LETTER[i % 3], i // 3, name) for i, name in enumerate(NAME)],
    ]
    for first, copied in zip((0, HEAD_WIDTH), copies, strict=True):
        feed("q", first, {"one": 1}, [0])
        feed("v", first, {"one": BALLAST}, [0])
        for i, (source, lag, target) in enumerate(copied):
            for channel, sign in (first + 1 + 2 * i, 1), (first + 2 + 2 * i, -1):
                feed("v", channel, {source: sign}, [lag])  # silu(x) - silu(-x) is x
                output[STREAM.index(target), channel] = 2 * sign  # the output gate is a half
    feed("k", 0, {"one": 1}, [0])
    # The second head writes the row that it reads after two capitals, and otherwise a spare one.
    feed("k", HEAD_WIDTH, {"capital": 4096, "one": -3072}, [0, 1])
    feed("k", HEAD_WIDTH + 1, {"one": 1}, [0])

    return {
        **{f"{part}_proj.weight": reads[part] for part in "qkv"},
        **{f"{part}_conv1d.weight": taps[part] for part in "qkv"},
        "f_a_proj.weight": np.zeros((HEAD_WIDTH, WIDTH)),
        "f_b_proj.weight": np.zeros((channels, HEAD_WIDTH)),
        "dt_bias": np.full(channels, -30.0),
        "A_log": np.zeros(HEAD_WIDTH),
        "b_proj.weight": matrix([{"one": 30}] * 2, 2),
        "g_proj.weight": np.zeros((channels, WIDTH)),
        "o_norm.weight": linear_norm(HEAD_WIDTH),
        "o_proj.weight": output,
    }


def and_gates() -> Weights:
    gates: list[Terms] = []
    outputs: list[Terms] = []

    def add(present: list[str], absent: list[str], target: str, strength: float = 1) -> None:
        terms: Terms = dict.fromkeys(present, 64) | dict.fromkeys(absent, -64)
        gates.append(terms | {"one": 32 - 64 * len(present)})
        outputs.append({target: strength / 4})  # SiTU levels off at 4

    digit = [earlier("digit", lag) for lag in range(MOST_DIGITS + 1)]
    for n in range(MOST_DIGITS):
        add(digit[1 : n + 1] or [digit[0]], [digit[n + 1]], PLACE[n])  # or what ends the number
        add(digit[:n], [digit[n]], WANTED[n])
    for run, following in NEXT_MARKUP.items():
        seen = [earlier(token, lag) for lag, token in enumerate(reversed(run))]
        add(seen, [], f"say {following}", min(len(run), 3))  # the longer match wins
    return {
        "gate_proj.weight": matrix(gates, GATES),
        "up_proj.weight": matrix([{"one": 1}] * GATES, GATES),
        "down_proj.weight": matrix(outputs, GATES).T,
    }


def sparse_attention() -> Weights:
    name_count = len(NAME)
    one, name, rest = 0, slice(1, 1 + name_count), 1 + name_count  # places in both latents
    sharpness = 1024

    query = np.zeros((name_count + MOST_DIGITS, HEAD_WIDTH))
    query[:, 1 : rest + MOST_DIGITS] = sharpness * np.eye(len(query))
    expand = np.eye(name_count + len(DIGITS), HEAD_WIDTH, 1)  # the key is the name

    # The rows of a Hadamard matrix after the first have no mean for LayerNorm to take away.
    basis = np.ones((1, 1))
    while len(basis) < INDEX_WIDTH:
        basis = np.block([[basis, basis], [basis, -basis]])
    basis = basis[:, 1 : 2 + name_count] / math.sqrt(INDEX_WIDTH)
    in_number: Terms = {"one": -1, **dict.fromkeys(PLACE, 2)}
    index_query = np.zeros((INDEX_WIDTH, HEAD_WIDTH))
    index_query[:, name], index_query[:, one] = basis[:, :-1], basis[:, -1]

    ballast: list[Terms] = [{"one": BALLAST}]
    return {
        "q_a_proj.weight": matrix(ballast + each(NAME + WANTED), HEAD_WIDTH),
        "q_a_layernorm.weight": linear_norm(HEAD_WIDTH),
        "q_b_proj.weight": query,
        "kv_a_proj_with_mqa.weight": np.vstack(
            [matrix(ballast + each(NAME + DIGITS), HEAD_WIDTH), matrix(each(PLACE), MOST_DIGITS)]
        ),
        "kv_a_layernorm.weight": linear_norm(HEAD_WIDTH),
        "kv_b_proj.weight": expand,
        "g_proj.weight": np.zeros((len(DIGITS), WIDTH)),
        "o_proj.weight": matrix(each(FOUND, 2), len(DIGITS)).T,
        "indexer.wq_b.weight": index_query,
        "indexer.wk.weight": basis @ matrix([*each(NAME), in_number], name_count + 1),
        "indexer.k_norm.weight": np.ones(INDEX_WIDTH),
        "indexer.k_norm.bias": np.zeros(INDEX_WIDTH),
        "indexer.weights_proj.weight": matrix([{"one": 1}], 1),
    }


def idle_experts() -> Weights:
    """The router goes by the name, so that there are choices to count."""
    square = np.zeros((HEAD_WIDTH, HEAD_WIDTH))
    return {
        "gate.weight": matrix(each(NAME[:EXPERTS]), EXPERTS),
        "gate.e_score_correction_bias": np.zeros(EXPERTS),
        "routed_expert_down_proj.weight": np.zeros((HEAD_WIDTH, WIDTH)),
        "routed_expert_norm.weight": np.ones(HEAD_WIDTH),
        "routed_expert_up_proj.weight": np.zeros((WIDTH, HEAD_WIDTH)),
        **{f"experts.{e}.w{part}.weight": square for e in range(EXPERTS) for part in (1, 2, 3)},
    }


def output_head() -> Array:
    """Markup comes before a digit, and with neither the answer is closed."""
    rows: list[Terms] = [{} for _ in range(VOCABULARY)]
    for digit, found in enumerate(FOUND):
        rows[ord("0") + digit] = {found: 64}
    for token in [*MARKUP, END]:
        rows[TOKEN_IDS[token]] = {f"say {token}": 128}
    rows[TOKEN_IDS[CLOSE]]["one"] = 32
    return matrix(rows, VOCABULARY)


def all_weights() -> Weights:
    parts = {
        "layers.0.self_attn.": delta_rule(),
        "layers.0.mlp.": and_gates(),
        "layers.1.self_attn.": sparse_attention(),
        "layers.1.block_sparse_moe.": idle_experts(),
    }
    weights = {prefix + name: part[name] for prefix, part in parts.items() for name in part}
    weights["embed_tokens.weight"] = embedding()
    weights["norm.weight"] = linear_norm(WIDTH)
    mixers = ["output_attn_res"]
    for layer in "layers.0.", "layers.1.":
        weights[layer + "input_layernorm.weight"] = linear_norm(WIDTH)
        weights[layer + "post_attention_layernorm.weight"] = linear_norm(WIDTH)
        mixers += [layer + "self_attention_res", layer + "mlp_res"]
    for mixer in mixers:  # an even mix of the blocks, which the next norm turns into their sum
        weights[mixer + "_norm.weight"] = np.ones(WIDTH)
        weights[mixer + "_proj.weight"] = np.zeros((1, WIDTH))
    named = {"language_model.model." + name: values for name, values in weights.items()}
    return named | {"language_model.lm_head.weight": output_head()}


def config() -> dict[str, Any]:
    text = {
        "model_type": "kimi_linear",
        "vocab_size": VOCABULARY,
        "eos_token_id": TOKEN_IDS[END],
        "max_position_embeddings": 1 << 20,
        "hidden_size": WIDTH,
        "num_hidden_layers": 2,
        "attn_res_block_size": 12,
        "rms_norm_eps": 1e-5,
        "hidden_act": "situ",
        "activation_situ_beta": 4.0,
        "activation_situ_linear_beta": 25.0,
        "linear_attn_config": {
            "kda_layers": [1],
            "full_attn_layers": [2],
            "num_heads": 2,
            "head_dim": HEAD_WIDTH,
            "short_conv_kernel_size": TAPS,
            "use_full_rank_gate": True,
            "gate_lower_bound": -5.0,
        },
        "num_attention_heads": 1,
        "q_lora_rank": HEAD_WIDTH,
        "kv_lora_rank": HEAD_WIDTH,
        "qk_nope_head_dim": len(NAME),
        "qk_rope_head_dim": MOST_DIGITS,
        "v_head_dim": len(DIGITS),
        "mla_use_nope": True,
        "mla_use_output_gate": True,
        "dsa_config": {
            "dsa_layers": [2],
            "index_topk": 32,
            "index_num_heads": 1,
            "index_head_dim": INDEX_WIDTH,
        },
        "first_k_dense_replace": 1,
        "intermediate_size": GATES,
        "num_experts": EXPERTS,
        "num_experts_per_token": 2,
        "moe_intermediate_size": HEAD_WIDTH,
        "routed_expert_hidden_size": HEAD_WIDTH,
        "latent_moe_use_norm": True,
    }
    return {"model_type": "kimi_k31", "text_config": text}


def tokenizer() -> dict[str, Any]:
    """A token for each byte, in the spelling of byte-level BPE, and for each tag."""
    printable = [byte for byte in range(256) if chr(byte).isprintable() and byte != ord(" ")]
    hidden = [byte for byte in range(256) if byte not in printable]
    vocabulary = {chr(b if b in printable else 256 + hidden.index(b)): b for b in range(256)}
    vocabulary |= {word: TOKEN_IDS[word] for word in WORDS}
    flags = dict.fromkeys(["normalized", "lstrip", "rstrip", "single_word"], False)
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    return {
        "version": "1.0",
        "added_tokens": [
            {"id": TOKEN_IDS[token], "content": token, "special": True, **flags}
            for token in CONTROLS
        ],
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": {"type": "BPE", "ignore_merges": True, "vocab": vocabulary, "merges": []},
    }


def as_safetensors(weights: Weights) -> bytes:
    """In BF16. Neither NumPy nor the format's own library writes that type."""
    header, data = {}, b""
    for name, values in sorted(weights.items()):
        bits = values.astype("<f4").view("<u4")
        raw = ((bits + 0x8000) >> 16).astype("<u2").tobytes()
        offsets = [len(data), len(data) + len(raw)]
        header[name] = {"dtype": "BF16", "shape": values.shape, "data_offsets": offsets}
        data += raw
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    return struct.pack("<Q", len(text)) + text + data


def write(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config(), indent=2) + "\n")
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer()) + "\n")
    (folder / "model.safetensors").write_bytes(as_safetensors(all_weights()))


if __name__ == "__main__":
    write(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent)
