"""The one boundary between Gymnasium's spaces and tensors."""
