"""Token ids must equal those of the libraries that the models were trained with."""

import base64
import itertools
import json
import random
import time
import unicodedata

import pytest
import tiktoken
from conftest import OUTSIDE_DATA, ROOT, SMOLLM2, download
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, trainers

KIMI = OUTSIDE_DATA / "models/kimi-k3"

# The split patterns are the vendors': Alibaba's, DeepSeek's, Z.ai's and Moonshot AI's.
SUFFIX = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
LEAD = r"[^\r\n\p{L}\p{N}]?"
SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
REST = r" ?[^\s\p{L}\p{N}]+[\r\n]*|" + SPACES
UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]"
LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]"
KIMI_PATTERN = "|".join(
    [
        r"[\p{Han}]+",
        f"{LEAD}{UPPER}*{LOWER}+{SUFFIX}?",
        f"{LEAD}{UPPER}+{LOWER}*{SUFFIX}?",
        r"\p{N}{1,3}",
        REST,
    ]
)
PATTERNS = {
    "qwen3": ["|".join([SUFFIX, LEAD + r"\p{L}+", r"\p{N}", REST])],
    "glm": ["|".join([SUFFIX, LEAD + r"\p{L}+", r"\p{N}{1,3}", REST])],
    "deepseek": [
        r"\p{N}{1,3}",
        "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+",
        r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+"""
        "|[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+| ?[\\p{P}\\p{S}]+[\r\n]*|" + SPACES,
    ],
}

MARKERS = ["<|im_start|>", "<|im_end|>", "<|endoftext|>", "<think>", "</think>", "[EOS]"]
AWKWARD = [
    *" \t\n\r\v\f\0\x04\x1c\x1f\x7f\x85\xa0\xad\u1680\u180e\u2003\u200b\u2028\u3000\ufeff\ufffd",
    *"aZsSt_.,!'\"-/\\0719\u0663\xbd\u2167\xdf\u017f\u0130\u0131\u01c5\u212a\ufb06\u02b0\u2019",
    *"\u0301\u0323\u0344\u0f73\u094d\u093f\u1100\u1161\u11a8\uac00\u212b\uf900",
    *"\u5b57\u3007\u3005\u2e80\u9fa6\u3042\u30fc\U00020bb7\U0001f600\u200d\ufe0f\U00040000",
    *["'s", "'LL", "'Re", "\r\n", "   ", " the", "HTTPServer", "123456"],
    *MARKERS,
]


def awkward_text(seed, items):
    """Random characters are from Unicode 3.2, since the libraries' tables differ on recent ones."""
    rng = random.Random(seed)
    parts = []
    for _ in range(items):
        character = chr(rng.randrange(0x10000))
        if rng.random() < 0.2 and unicodedata.ucd_3_2_0.category(character) not in ("Cn", "Cs"):
            parts.append(character)
        else:
            parts.append(rng.choice(AWKWARD) * rng.choice([1, 1, 1, 2, 5]))
    return "".join(parts)


def own_text():
    return "".join(path.read_text("utf-8") for path in sorted((ROOT / "src/text").rglob("*.*")))


def train(shape, folder):
    tokenizer = Tokenizer(models.BPE(ignore_merges=shape == "glm"))
    tokenizer.normalizer = {"qwen3": normalizers.NFC(), "deepseek": normalizers.Sequence([])}.get(
        shape
    )
    splits = [pre_tokenizers.Split(Regex(pattern), "isolated") for pattern in PATTERNS[shape]]
    byte_level = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    trainer = trainers.BpeTrainer(
        vocab_size=6000,
        max_token_length=12,
        initial_alphabet=byte_level.alphabet(),
        special_tokens=MARKERS,
        show_progress=False,
    )
    # Trained without the splits, merges span them, so a split that is missed changes the ids.
    tokenizer.pre_tokenizer = byte_level
    tokenizer.train_from_iterator((own_text() + awkward_text(0, 20_000)).splitlines(True), trainer)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([*splits, byte_level])
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


def kimi_folder():
    if not KIMI.is_dir():
        pytest.skip(f"Kimi's tokenizer files are not in {KIMI}")
    return KIMI


def tokenizers_encoder(folder):
    """Without added tokens, which the library would find in any text."""
    file = json.loads((folder / "tokenizer.json").read_bytes())
    library = Tokenizer.from_str(json.dumps(file | {"added_tokens": []}))
    return lambda text: library.encode(text, add_special_tokens=False).ids


def kimi_parts(text):
    for block in range(0, len(text), 400_000):
        part = ""
        for _, characters in itertools.groupby(text[block : block + 400_000], str.isspace):
            run = "".join(characters)
            part += run[:25_000]
            for start in range(25_000, len(run), 25_000):
                yield part
                part = run[start : start + 25_000]
        yield part


def tiktoken_encoder(folder):
    lines = map(bytes.split, (folder / "tiktoken.model").read_bytes().splitlines())
    ranks = {base64.b64decode(token): int(rank) for token, rank in lines}
    library = tiktoken.Encoding(
        "kimi", pat_str=KIMI_PATTERN, mergeable_ranks=ranks, special_tokens={}
    )
    return lambda text: [id for part in kimi_parts(text) for id in library.encode_ordinary(part)]


@pytest.fixture(scope="module", params=[*PATTERNS, "kimi", SMOLLM2, "openai-community/gpt2"])
def model(request, tmp_path_factory):
    """A tokenizer's folder, and the reference library's encoder for it."""
    name = request.param
    if name == "kimi":
        return kimi_folder(), tiktoken_encoder(KIMI)
    folder = train(name, tmp_path_factory.mktemp(name)) if name in PATTERNS else download(name)
    return folder, tokenizers_encoder(folder)


@pytest.fixture
def tokenize(longskim):
    def run(folder, text, *flags):
        done = longskim("tokenize", folder, "--json", *flags, stdin=text.encode())
        return json.loads(done.stdout)

    return run


def assert_same_ids(found, expected):
    """Reports the first difference, since pytest takes minutes to compare long lists."""
    for i, (ours, theirs) in enumerate(itertools.zip_longest(found, expected)):
        assert ours == theirs, f"from token {i}: {found[i : i + 8]} != {expected[i : i + 8]}"


def test_code_and_awkward_unicode(model, tokenize):
    folder, reference = model
    text = own_text() + awkward_text(1, 120_000)
    assert_same_ids(tokenize(folder, text)["ids"], reference(text))


def test_long_runs_take_near_linear_time(model, tokenize):
    folder, reference = model
    text = "x".join(character * 131_072 for character in "a .\u5b57A\n1")
    start = time.monotonic()
    ids = tokenize(folder, text)["ids"]
    assert time.monotonic() - start < 60  # a quadratic step takes many minutes
    assert_same_ids(ids, reference(text))


def test_kimi_cases_from_the_vendors_tokenizer(tokenize):
    for line in (kimi_folder() / "tokenizer-cases.jsonl").read_bytes().splitlines():
        case = json.loads(line)
        assert tokenize(KIMI, case["text"])["ids"] == case["ids"], case["text"]


def test_a_byte_that_the_vocabulary_lacks_is_reported(longskim):
    done = longskim("tokenize", download(SMOLLM2), "--json", stdin=b"a\x04b")
    assert "0x04" in done.stderr
    assert "0x04" in json.loads(done.stdout)["warnings"][0]


def conversations(count):
    rng = random.Random(2)
    texts = ["", "Hello", "\n\n  indented\n", " caf\xe9 \u5b57\n\n", "1 + 22 ="]
    for _ in range(count):
        roles = rng.choices(["system", "user", "assistant"], [1, 2, 3], k=rng.randint(1, 5))
        yield [
            {"role": role, "content": rng.choice(texts), "reasoning_content": rng.choice(texts)}
            for role in roles
        ]


@pytest.mark.parametrize("name", [SMOLLM2, "Qwen/Qwen3-0.6B"])
def test_chat_prompts_equal_the_released_templates(name, tokenize):
    folder = download(name)
    library = pytest.importorskip("transformers").AutoTokenizer.from_pretrained(folder)
    released = Tokenizer.from_file(str(folder / "tokenizer.json"))
    for i, messages in enumerate(conversations(24)):
        thinks = i % 2 == 0
        prompt = library.apply_chat_template(
            messages, add_generation_prompt=True, enable_thinking=thinks, tokenize=False
        )
        flags = ["--chat"] if thinks else ["--chat", "--effort", "none"]
        assert tokenize(folder, json.dumps(messages), *flags)["ids"] == released.encode(prompt).ids


def test_plain_output_and_refusals(longskim, tmp_path):
    assert "no tokenizer" in longskim("tokenize", tmp_path, code=2).stderr
    folder = train("qwen3", tmp_path)
    (folder / "config.json").write_text('{"model_type": "gpt2"}')
    expected = " ".join(map(str, tokenizers_encoder(folder)("two words")))
    assert longskim("tokenize", folder, stdin=b"two words").stdout == expected + "\n"
    assert longskim("tokenize", folder).stdout == "\n"

    def refusal(*flags, stdin=b"[]"):
        return longskim("tokenize", folder, *flags, stdin=stdin, code=2).stderr

    assert "--chat-format" in refusal("--chat")
    assert "Add --chat" in refusal("--effort", "low")
    assert "'robot'" in refusal(
        "--chat", "--chat-format", "qwen3", stdin=b'[{"role": "robot", "content": ""}]'
    )


def test_chat_takes_a_request_or_a_looser_list(longskim, tiny):
    def ids(conversation):
        stdin = json.dumps(conversation).encode()
        return longskim("tokenize", tiny("qwen3"), "--chat", stdin=stdin).stdout

    messages = [{"role": "user", "content": "Hi"}]
    assert ids({"messages": messages}) == ids(messages) != ids([])
    assert ids([*messages, {"role": "tool", "content": "no id"}]) != ids(messages)
