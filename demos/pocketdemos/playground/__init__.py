"""The gradient playground: type an expression, and watch backpropagation run through it."""
