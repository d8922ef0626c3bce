"""An index notation in which one source runs compiled, on NumPy and on torch.

Four starts of the search advance side by side. A number in a formula stands for the four of them, its *lanes*, and
compiles to one vector register. `notation` has the operations as NumPy and torch run them, `machine` and
`elementary` as Numba compiles them, and `products` the matrix primitives in both spellings.
"""
