"""The distribution of one number, from shifted histograms. The tasks `quantile` and `density` share it.

`rounds` asks, with cuts that `warps` places. `tally` gathers the answers. `smooth` and `fit` estimate the
distribution from them, and `bounds` says what holds whatever its shape. `answers` puts the two together.
"""
