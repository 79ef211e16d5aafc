"""Kernels and the ε-SVR solver. Only `kernels` can be imported without loading Numba.

The compiled modules use fastmath, so rearranging their arithmetic changes results in the last bits.
"""
