"""A trained model on real text, against the libraries that it was released for."""

import json

import pytest
from conftest import ROOT, SMOLLM2, download

torch = pytest.importorskip("torch")
tokenizers = pytest.importorskip("tokenizers")
transformers = pytest.importorskip("transformers")

pytestmark = pytest.mark.heavy

TEXT = (ROOT / "LICENSE").read_text("utf-8")


@pytest.fixture(scope="module")
def folder():
    return download(SMOLLM2, weights=True)


@pytest.fixture(scope="module")
def ids(folder):
    ids = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")).encode(TEXT).ids
    assert len(ids) > 2000
    return ids


@pytest.fixture(scope="module")
def expected(folder, ids):
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    with torch.no_grad():
        return model(torch.tensor([ids]), use_cache=False).logits[0]


def divergence(expected, found):
    """KL(expected ‖ found) of one position. In float32 its own rounding would be near 1e-7."""
    log_p, log_q = expected.double().log_softmax(0), found.double().log_softmax(0)
    return (log_p.exp() * (log_p - log_q)).sum()


def test_token_ids_equal_the_librarys(folder, ids, longskim):
    done = longskim("tokenize", folder, "--json", stdin=TEXT.encode())
    assert json.loads(done.stdout)["ids"] == ids


@pytest.mark.parametrize(
    ("precision", "weights", "limit"),
    [
        pytest.param("exact", "none", 1e-6, marks=pytest.mark.slow),
        ("fast", "none", 2e-3),
        pytest.param("fast", "int8", 1e-2, marks=pytest.mark.slow),
    ],
)
def test_mean_divergence_from_transformers(
    precision, weights, limit, folder, ids, expected, logits, capsys
):
    found = torch.from_numpy(logits(folder, ids, precision, "--quantize", weights))
    each = torch.stack([divergence(*rows) for rows in zip(expected, found, strict=True)])
    agreement = (found.argmax(1) == expected.argmax(1)).float().mean()
    with capsys.disabled():
        print(
            f"\n{precision}, --quantize {weights}, {len(ids)} tokens: mean KL {each.mean():.2e}, "
            f"most {each.max():.2e}, the same likeliest token {agreement:.1%}"
        )
    assert each.mean() < limit
