"""Optimisers, gradient clipping and learning-rate schedules. All of them work under `jit`."""

from pocketautograd.optim import lr_scheduler
from pocketautograd.optim.clipping import clip_grad_norm
from pocketautograd.optim.optimizers import SGD, Adam, AdamW, Optimizer

__all__ = ["SGD", "Adam", "AdamW", "Optimizer", "clip_grad_norm", "lr_scheduler"]
