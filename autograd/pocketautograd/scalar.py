"""Neural networks built one `Value` at a time: slow, and small enough to follow by hand."""

from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import Any

from pocketautograd.seeding import Seed, source
from pocketautograd.value import Value

__all__ = ["MLP", "SGD", "Layer", "Module", "Neuron", "Value", "hinge", "mse"]

type Inputs = Sequence[Value | float]

ACTIVATIONS: dict[str, Callable[[Value], Value]] = {
    "relu": Value.relu,
    "leaky_relu": Value.leaky_relu,
    "tanh": Value.tanh,
    "sigmoid": Value.sigmoid,
    "linear": lambda value: value,
}


class Module:
    """Anything with parameters."""

    def parameters(self) -> list[Value]:
        """The values to be learned."""
        return []

    def zero_grad(self) -> None:
        """Forget the parameters' gradients, which `backward` would otherwise add to."""
        for parameter in self.parameters():
            parameter.grad = 0.0


class Neuron(Module):
    """`activation(w · x + b)`. As in micrograd, `nonlin=False` leaves the activation out."""

    def __init__(self, inputs: int, activation: str = "tanh", *, nonlin: bool = True, seed: Seed = None) -> None:
        if activation not in ACTIVATIONS:
            raise ValueError(f"unknown activation {activation!r}; choose from {', '.join(ACTIVATIONS)}")
        if inputs < 1:
            raise ValueError(f"a neuron needs at least 1 input; got {inputs}")
        bound = (3 / inputs) ** 0.5  # keeps the sum's variance that of one input
        self.w = [Value(weight) for weight in source(seed).uniform(-bound, bound, inputs)]
        """A weight for each input."""
        self.b = Value(0.0)
        """The bias."""
        self.activation = activation if nonlin else "linear"
        """One of "relu", "leaky_relu", "tanh", "sigmoid" or "linear"."""

    def __call__(self, x: Inputs) -> Value:
        if len(x) != len(self.w):
            raise ValueError(f"this neuron takes {len(self.w)} inputs; got {len(x)}")
        total = self.b
        for weight, value in zip(self.w, x, strict=True):
            total = total + weight * value
        return ACTIVATIONS[self.activation](total)

    def parameters(self) -> list[Value]:
        """The weights, then the bias."""
        return [*self.w, self.b]

    def __repr__(self) -> str:
        return f"Neuron({len(self.w)}, {self.activation!r})"


class Layer(Module):
    """Neurons side by side. It returns a list of values, or the value itself if there is one neuron."""

    def __init__(
        self, inputs: int, outputs: int, activation: str = "tanh", *, nonlin: bool = True, seed: Seed = None
    ) -> None:
        if outputs < 1:
            raise ValueError(f"a layer needs at least 1 neuron; got {outputs}")
        rng = source(seed)
        self.neurons = [Neuron(inputs, activation, nonlin=nonlin, seed=rng) for _ in range(outputs)]
        """One for each output."""

    def __call__(self, x: Inputs | Value) -> Any:
        values = _values(x)
        outputs = [neuron(values) for neuron in self.neurons]
        return outputs[0] if len(outputs) == 1 else outputs

    def parameters(self) -> list[Value]:
        """Those of each neuron in turn."""
        return [parameter for neuron in self.neurons for parameter in neuron.parameters()]

    def __repr__(self) -> str:
        return f"Layer({len(self.neurons[0].w)}, {len(self.neurons)}, {self.neurons[0].activation!r})"


class MLP(Module):
    """Layers of the given `sizes`, with no activation after the last: `MLP(3, [4, 4, 1])`."""

    def __init__(self, inputs: int, sizes: Sequence[int], activation: str = "tanh", *, seed: Seed = None) -> None:
        rng = source(seed)
        self.layers = [
            Layer(n, m, activation, nonlin=depth < len(sizes), seed=rng)
            for depth, (n, m) in enumerate(pairwise([inputs, *sizes]), start=1)
        ]
        """A `Layer` for each of `sizes`."""

    def __call__(self, x: Inputs | Value) -> Any:
        for layer in self.layers:
            x = layer(x)
        return x

    def parameters(self) -> list[Value]:
        """Those of each layer in turn."""
        return [parameter for layer in self.layers for parameter in layer.parameters()]

    def __repr__(self) -> str:
        return f"MLP({', '.join(map(repr, self.layers))})"


class SGD(Module):
    """Gradient descent on values, optionally with momentum."""

    def __init__(self, parameters: Iterable[Value], lr: float = 0.05, momentum: float = 0.0) -> None:
        self.velocities = dict.fromkeys(parameters, 0.0)
        """The running sum of gradients, by parameter."""
        self.lr, self.momentum = lr, momentum

    def parameters(self) -> list[Value]:
        """The values that it changes, each once."""
        return list(self.velocities)

    def step(self) -> None:
        """Move each parameter against its gradient."""
        for parameter, velocity in self.velocities.items():
            self.velocities[parameter] = velocity = self.momentum * velocity + parameter.grad
            parameter.data -= self.lr * velocity


def mse(predictions: Inputs | Value, targets: Inputs | float) -> Value:
    """The mean squared error."""
    return _mean([(prediction - target) ** 2 for prediction, target in _pairs(predictions, targets)])


def hinge(scores: Inputs | Value, labels: Inputs | float, margin: float = 1.0) -> Value:
    """The mean of `max(0, margin − score × label)`, for labels of −1 and +1."""
    return _mean([(margin - score * label).relu() for score, label in _pairs(scores, labels)])


def _values(x: Inputs | Value | float) -> list[Value]:
    return [item if isinstance(item, Value) else Value(item) for item in (x if isinstance(x, Iterable) else [x])]


def _pairs(predictions: Inputs | Value, targets: Inputs | float) -> list[tuple[Value, Value]]:
    left, right = _values(predictions), _values(targets)
    if len(left) != len(right) or not left:
        raise ValueError(f"a loss needs one target per prediction; got {len(left)} predictions, {len(right)} targets")
    return list(zip(left, right, strict=True))


def _mean(values: list[Value]) -> Value:
    return sum(values[1:], values[0]) / len(values)
