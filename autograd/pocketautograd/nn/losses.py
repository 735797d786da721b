"""Losses. Each gives the mean over its elements, or with `reduction=` their "sum" or "none" of that."""

from typing import Any

from pocketautograd.control import check
from pocketautograd.tensor import Tensor


def mse(prediction: Tensor, target: Any, *, reduction: str = "mean") -> Tensor:
    """Squared error between two tensors of one shape."""
    error = prediction - _matching("mse", prediction, target)
    return _reduce(error * error, reduction)


def huber(prediction: Tensor, target: Any, delta: float | Tensor = 1.0, *, reduction: str = "mean") -> Tensor:
    """Half the squared error up to `delta` and a straight line beyond, so that outliers pull with bounded force."""
    error = prediction - _matching("huber", prediction, target)
    bounded = error.clip(-delta, delta)
    return _reduce(bounded * (error - 0.5 * bounded), reduction)


def hinge(score: Tensor, label: Any, margin: float = 1.0, *, reduction: str = "mean") -> Tensor:
    """`max(0, margin − score × label)`, for labels of −1 and +1 in the scores' shape."""
    return _reduce((margin - score * _matching("hinge", score, label)).relu(), reduction)


def cross_entropy(logits: Tensor, target: Any, *, axis: int | None = None, reduction: str = "mean") -> Tensor:
    """Negative log-likelihood under `logits` [batch, n] of integer classes [batch] or probabilities [batch, n].

    With more axes, `axis` says which holds the classes: 1 as in PyTorch, or -1 as for a sequence.
    """
    if axis is None and logits.ndim > 2:
        raise ValueError(f"which axis of the logits {logits.shape} holds the classes? Pass axis=1 or axis=-1")
    target = target if isinstance(target, Tensor) else Tensor(target)
    if axis is not None:
        order = sorted(range(logits.ndim), key=lambda other: other == axis % logits.ndim)
        logits, target = logits.transpose(order), target.transpose(order) if target.ndim == logits.ndim else target
    log_p = logits.log_softmax(axis=-1)
    if target.dtype.kind == "f" and target.shape == logits.shape:
        return _reduce(-(target * log_p).sum(axis=-1), reduction)
    if target.dtype.kind in "iu" and target.shape == logits.shape[:-1]:
        check(
            (target >= 0) & (target < logits.shape[-1]), f"a class is outside 0 to {logits.shape[-1] - 1}", IndexError
        )
        return _reduce(-log_p.pick(target), reduction)
    raise ValueError(
        f"cross_entropy of logits {logits.shape} needs integer classes {logits.shape[:-1]} or probabilities "
        f"{logits.shape}; got {target.dtype} {target.shape}"
    )


def binary_cross_entropy_with_logits(logits: Tensor, target: Any, *, reduction: str = "mean") -> Tensor:
    """Negative log-likelihood of targets between 0 and 1 under `logits.sigmoid()`, of the same shape."""
    target = _matching("binary_cross_entropy_with_logits", logits, target)
    return _reduce(logits.softplus() - logits * target, reduction)


def _matching(loss: str, prediction: Tensor, target: Any) -> Tensor:
    """Refuse to broadcast: (8, 1) against (8,) would compare every prediction with every target, and still train."""
    floats = prediction.dtype if prediction.dtype.kind == "f" else "float32"  # since integers would wrap around
    tensor = target if isinstance(target, Tensor) else Tensor(target, dtype=floats)
    if tensor.shape not in (prediction.shape, ()):
        raise ValueError(
            f"{loss} needs equal shapes, but the prediction is {prediction.shape} and the target is {tensor.shape}; "
            "reshape one of them"
        )
    return tensor if "f" in prediction.dtype.kind + tensor.dtype.kind else tensor.astype(floats)


def _reduce(losses: Tensor, reduction: str) -> Tensor:
    if reduction == "mean":
        return losses.mean()
    if reduction == "sum":
        return losses.sum()
    if reduction == "none":
        return losses
    raise ValueError(f"reduction must be 'mean', 'sum' or 'none'; got {reduction!r}")
