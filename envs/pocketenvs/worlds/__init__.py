"""The rules of the bundled worlds."""
