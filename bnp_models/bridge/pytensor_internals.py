"""All that we use of PyTensor's insides. ``tests/test_internals.py`` names whatever has moved."""

from pytensor.tensor import _as_tensor_variable

# Every tensor operation passes its inputs through the function that is registered for their class.
register_conversion = _as_tensor_variable.register
