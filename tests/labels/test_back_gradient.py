import weakref

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from netanom import InputError
from netanom.labels import MLP, Dataset, TorchNet, back_gradient, cnn, flip, load_dataset
from netanom.labels.attacks import reversal
from netanom.labels.attacks.reversal import reverse_gradient
from netanom.labels.data.rows import stack

POISON, RATE = 3, 0.1


def small(features, classes):
    return nn.Sequential(nn.Linear(features, 6), nn.Softplus(), nn.Dropout(), nn.Linear(6, classes))


class Problem:
    """Two members with three classes, in double precision."""

    def __init__(self, net, features):
        rng = torch.Generator().manual_seed(0)
        self.net, weights = net.prepared(features, 3, [0, 1])
        self.weights = [part.double() for part in weights]
        labels = torch.randint(3, (2, 40), generator=rng)
        rows = torch.randn(2, 40, features, generator=rng, dtype=torch.float64) + labels[..., None] - 1
        rows *= min(1, 3 / features**0.5)
        self.x, self.y, self.x_held, self.y_held = rows[:, :20], labels[:, :20], rows[:, 20:], labels[:, 20:]

    def reversed(self, epochs):
        descent = self.net.descent(self.weights, self.x, self.y, torch.full((2, 20), RATE / 20, dtype=torch.float64))
        return reverse_gradient(self.net, descent, epochs, POISON, self.x_held, self.y_held)

    def unrolled_loss(self, x, epochs):
        weights = [part.clone().requires_grad_() for part in self.weights]
        for _ in range(epochs):
            loss = 2 * nn.functional.cross_entropy(self.net.logits(weights, x), self.y)
            slopes = torch.autograd.grad(loss, weights, create_graph=x.requires_grad)
            weights = [part - RATE * slope for part, slope in zip(weights, slopes, strict=True)]
        return 2 * nn.functional.cross_entropy(self.net.logits(weights, self.x_held), self.y_held)

    def unrolled(self, epochs):
        x = self.x.clone().requires_grad_()
        return torch.autograd.grad(self.unrolled_loss(x, epochs), x)[0][:, -POISON:]


def error(found, expected):
    return float((found - expected).norm() / expected.norm())


NETS = {"narrow": (MLP(), 4), "wide": (MLP(), 30), "module": (TorchNet(small), 4), "cnn": (TorchNet(cnn), 100)}
each_net = pytest.mark.parametrize(("net", "features"), NETS.values(), ids=NETS)


@each_net
def test_gradient_matches_autograd_through_the_unrolled_training(net, features):
    problem = Problem(net, features)
    # Between anchors, the least drift can change which pixel wins a max-pool.
    assert error(problem.reversed(33), problem.unrolled(33)) < (0.1 if features == 100 else 0.01)


@each_net
def test_gradient_is_exact_when_every_step_is_an_anchor(net, features, monkeypatch):
    monkeypatch.setattr(reversal, "CHECKPOINT_INTERVAL", 1)
    monkeypatch.setattr(reversal, "MAX_CHECKPOINTS", 5)
    problem = Problem(net, features)
    assert error(problem.reversed(12), problem.unrolled(12)) < 1e-10


@pytest.mark.parametrize("name", ["narrow", "wide", "module"])
def test_gradient_matches_finite_differences(name):
    problem = Problem(*NETS[name])
    gradient = problem.reversed(20)
    for member, row, feature in [(0, 0, 0), (1, 2, 3), (0, 1, 2)]:
        nudge = torch.zeros_like(problem.x)
        nudge[member, row - POISON, feature] = 1e-5
        rise = problem.unrolled_loss(problem.x + nudge, 20) - problem.unrolled_loss(problem.x - nudge, 20)
        assert float(gradient[member, row, feature]) == pytest.approx(rise.item() / 2e-5, rel=0.02, abs=1e-6)


def test_gradient_stays_right_after_the_anchors_run_out():
    problem = Problem(*NETS["wide"])
    assert error(problem.reversed(452), problem.unrolled(452)) < 0.01


def test_gradient_stays_right_on_real_images(data):
    split = load_dataset("fashion_mnist_17").split(seed=5)
    problem = Problem(MLP(), 784)
    x, y = (torch.tensor(values[:40].reshape(2, 20, -1)) for values in (split.train.x, split.train.y))
    problem.x, problem.x_held, problem.y, problem.y_held = x.double(), x.double().flip(0), y[..., 0], y[..., 0].flip(0)
    problem.y[:, -POISON:] = 1 - problem.y[:, -POISON:]
    assert error(problem.reversed(200), problem.unrolled(200)) < 0.1


class LiveTensors(TorchDispatchMode):
    """The most tensors that were alive at once."""

    def __init__(self):
        super().__init__()
        self.alive, self.peak = weakref.WeakValueDictionary(), 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        if isinstance(result, torch.Tensor):
            self.alive[id(result)] = result
            self.peak = max(self.peak, len(self.alive))
        return result


def test_memory_does_not_grow_with_the_length_of_the_descent(monkeypatch):
    monkeypatch.setattr(reversal, "MAX_CHECKPOINTS", 4)
    peaks = []
    for epochs in (40, 120):
        with LiveTensors() as live:
            Problem(*NETS["narrow"]).reversed(epochs)
        peaks.append(live.peak)
    assert peaks[0] == peaks[1]


@pytest.mark.parametrize("features", [4, 30])
def test_batched_training_equals_a_plain_torch_loop_on_the_kept_rows(features):
    rng = np.random.default_rng(0)
    x, y, keep = rng.normal(size=(2, 20, features)), rng.integers(3, size=(2, 20)), rng.random((2, 20)) < 0.7
    fitted = MLP(epochs=30).fit(x, y, 3, [7, 8], keep)
    first, second, bias = (part[0] for part in MLP().prepared(features, 3, [8])[1])
    plain = nn.Sequential(nn.Linear(features, 10), nn.Tanh(), nn.Linear(10, 3))
    plain.load_state_dict(dict(zip(plain.state_dict(), [first[:, :-1], first[:, -1], second, bias[:, 0]], strict=True)))
    rows, optimiser = torch.tensor(x[1], dtype=torch.float32), torch.optim.SGD(plain.parameters(), lr=0.1)
    for _ in range(30):
        optimiser.zero_grad()
        nn.functional.cross_entropy(plain(rows[keep[1]]), torch.tensor(y[1][keep[1]])).backward()
        optimiser.step()
    np.testing.assert_allclose(fitted.log_probabilities(x)[1], plain(rows).log_softmax(1).detach(), atol=1e-5)


@given(rate=st.floats(0.01, 0.45), seed=st.integers(0, 1000), in_place=st.booleans())
def test_flips_add_wrong_labels_at_the_rate_and_leave_the_clean_rows(rate, seed, in_place):
    split = load_dataset("points").split(seed)
    poisoned = flip(split, rate, in_place=in_place)
    assert abs(poisoned.mask.mean() - rate) <= 0.005
    assert (poisoned.y[poisoned.poison] != poisoned.origin.y).all()
    assert (poisoned.x[poisoned.poison] == poisoned.origin.x).all()
    clean = {(*x, y) for x, y in zip(poisoned.x[~poisoned.mask], poisoned.y[~poisoned.mask], strict=True)}
    assert clean <= {(*x, y) for x, y in zip(split.train.x, split.train.y, strict=True)}
    assert len(poisoned) == 100 + len(poisoned.poison) * (not in_place)
    assert len(poisoned.spare) == 100 - len(poisoned.poison) * (not in_place)


@pytest.fixture(scope="module")
def splits():
    return [load_dataset("breast_cancer").split(11, repeat) for repeat in range(3)]


def damage(net, splits, sets):
    loss, accuracy = net.fit(*stack(sets), 2, [s.seed for s in splits]).evaluate(*stack([s.test for s in splits]))
    return loss.mean(), accuracy.mean()


def test_back_gradient_beats_flips_and_moves_only_the_poison_within_the_range(splits):
    flipped, optimised = [flip(split) for split in splits], back_gradient(splits, steps=8)
    (flip_loss, flip_accuracy), (loss, accuracy) = (damage(MLP(), splits, sets) for sets in (flipped, optimised))
    assert loss > 1.5 * flip_loss
    assert accuracy < flip_accuracy - 0.03
    for split, start, end in zip(splits, flipped, optimised, strict=True):
        assert (start.x[~end.mask] == end.x[~end.mask]).all()
        assert (start.y == end.y).all()
        assert ((split.low <= end.x) & (end.x <= split.high)).all()


def test_stealthy_poison_is_likely_under_a_clean_model(splits):
    poisoned = back_gradient(splits, steps=3, unroll=50, likelihood=0.6)
    clean = MLP().fit(*stack([split.train for split in splits]), 2, [split.seed for split in splits])
    x, y = stack([rows[rows.poison] for rows in poisoned])
    assert np.exp(np.take_along_axis(clean.log_probabilities(x), y[..., None], 2)).min() > 0.599


def test_a_users_module_is_attacked_and_left_as_it_was(splits):
    torch.manual_seed(0)
    module = small(30, 2)
    before, random_state = [part.clone() for part in module.parameters()], torch.get_rng_state()
    net = TorchNet(module, epochs=100)
    poisoned = back_gradient(splits[:1], model=module, steps=4, unroll=100)
    assert damage(net, splits[:1], poisoned)[0] > 1.2 * damage(net, splits[:1], [flip(splits[0])])[0]
    assert module.training
    assert all(map(torch.equal, before, module.parameters()))
    assert torch.equal(random_state, torch.get_rng_state())


@pytest.mark.parametrize(
    ("model", "message"),
    [(nn.Linear(5, 2), "rows of 30 features"), (nn.Linear(30, 7), "2 logits a row"), (cnn, "square images")],
)
def test_a_module_that_does_not_fit_the_data_is_refused(splits, model, message):
    with pytest.raises(InputError, match=message):
        back_gradient(splits, model=model)


def test_a_diverging_net_is_an_error_and_no_nan(splits):
    with pytest.raises(InputError, match="diverged"):
        damage(TorchNet(small, learning_rate=1e30, epochs=5), splits, [split.train for split in splits])


def test_splits_are_disjoint_and_standardised_on_training_rows_with_every_class_in_them():
    y = np.array(["a"] * 88 + ["b", "c"])
    split = Dataset.from_arrays(np.column_stack([np.arange(90), np.full(90, 0.1)]), y).split()
    rows = np.concatenate([part.x[:, 0] for part in (split.train, split.validation, split.test)])
    assert sorted((rows * split.scale[0] + split.centre[0]).round()) == list(range(90))
    np.testing.assert_allclose([split.train.x.mean(0), split.train.x.std(0)], [[0, 0], [1, 0]], atol=1e-6)
    assert set(split.train.y) == {0, 1, 2}
