import pytest
import torch
from helpers import tiny_data, train
from torch import nn

from lightning_rul import DualTaskModule
from lightning_rul.backbones import (
    TCN,
    BookNetwork,
    Channels,
    EnsembleMLP,
    PlainLSTM,
    PlainTransformer,
    PooledMLP,
)
from lightning_rul.backbones.book import attend_from_last
from lightning_rul.errors import UserError
from lightning_rul.features.preprocessor import Preprocessor
from lightning_rul.features.spec import FeatureSpec
from lightning_rul.model.network import RULNetwork


def book_network():
    spec = FeatureSpec(
        [str(number) for number in range(17)], [], 30, 125.0, [80, 30], history=False
    )
    return RULNetwork(Preprocessor(spec, conditions=1), BookNetwork)


def test_the_books_network_has_its_parameters():
    assert sum(parameter.numel() for parameter in book_network().parameters()) == 3_497_476


def test_the_books_last_relu_starts_alive():
    for seed in range(5):
        torch.manual_seed(seed)
        assert (book_network()(torch.randn(4, 30, 17))[0] > 0).all()


@pytest.mark.parametrize(("training", "share"), [(True, 0.3), (False, 0)])
def test_the_books_network_drops_between_its_lstm_layers_only_in_training(training, share):
    torch.manual_seed(0)
    backbone = BookNetwork(3).train(training)
    seen = []
    backbone.upper.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs))
    backbone(torch.randn(4, 30, 3))
    assert (seen[0] == 0).float().mean() == pytest.approx(share, abs=0.01)


def test_folded_attention_equals_the_plain_form_with_its_gradients():
    attention = nn.MultiheadAttention(32, 4, batch_first=True).double()
    nn.init.normal_(attention.in_proj_bias)
    states = torch.randn(3, 7, 32, dtype=torch.float64, requires_grad=True)
    plain = attention(states, states, states)[0][:, -1]
    folded = attend_from_last(attention, states)
    torch.testing.assert_close(folded, plain)
    inputs = [states, *attention.parameters()]
    torch.testing.assert_close(
        *(torch.autograd.grad(out.square().sum(), inputs) for out in (folded, plain))
    )


@pytest.mark.parametrize("backbone", [EnsembleMLP, PooledMLP, PlainLSTM, TCN, PlainTransformer])
@pytest.mark.parametrize("window", [1, 7, 30])
def test_a_backbone_reads_every_row_of_its_own_window_and_no_other(backbone, window):
    windows = torch.randn(2, window, 5, requires_grad=True)
    features = backbone(5).eval()(windows)[..., 0, :]
    (features * torch.randn_like(features)).sum().backward()
    assert (windows.grad[0].abs().sum(1) > 0).all()
    assert not windows.grad[1].any()


def test_the_folded_health_indices_equal_the_plain_form():
    backbone = PooledMLP(Channels.of(3 * 9 + 4, sensors=3, clocks=4), depth=1)
    windows = torch.randn(5, 2, 31)
    indices = [windows[:, -1, start : start + 3] @ backbone.indices for start in range(0, 27, 3)]
    first = nn.functional.gelu(backbone.entry(torch.cat([*indices, windows[:, -1, 27:]], 1)))
    torch.testing.assert_close(
        backbone(windows), first + nn.functional.gelu(backbone.layers[0](first))
    )


@pytest.mark.parametrize(
    ("backbone", "history", "rows"), [(PooledMLP, True, 1), (PooledMLP, False, 30), (TCN, True, 30)]
)
def test_a_backbone_is_given_the_rows_that_it_reads(backbone, history, rows):
    data = tiny_data(history=history)
    assert next(iter(data.train_dataloader())).windows.shape[1] == 30
    done = train(data, DualTaskModule(backbone), max_epochs=1)
    batches = [next(iter(each)) for each in (done.train_dataloader, done.val_dataloaders)]
    assert [batch[0].shape[1] for batch in batches] == [rows, rows]


@pytest.mark.parametrize(
    ("backbone", "message"),
    [
        (lambda c: nn.Linear(c, 4), r"gave \[2, 30, 4\]"),
        (lambda c: nn.GRU(c, 4), "a tuple"),
        (lambda c: nn.Linear(3, 4), "raised"),
    ],
)
def test_a_backbone_of_the_wrong_shape_is_refused(backbone, message):
    with pytest.raises(UserError, match=message):
        RULNetwork(tiny_data().default_request.preprocessor, backbone)


def test_an_lstm_stays_in_fp32_on_a_cpu_without_bf16(monkeypatch):
    monkeypatch.setattr("lightning_rul.backbones.lstm.cpu_has_bf16", lambda: False)
    backbone = PlainLSTM(3).eval()
    windows = torch.randn(2, 5, 3)
    with torch.autocast("cpu", torch.bfloat16):
        mixed = backbone(windows)
    assert mixed.equal(backbone(windows))
