"""Works out with NumPy alone which results a JAX program may give, on any backend.

Each element gets a value and the error that rounding can have added to it. Whatever JAX leaves
undefined, or a compiler may rightly change, has an infinite error, so that any result passes.
"""
