"""Results made from results: the difference of two, and the pool of several."""
