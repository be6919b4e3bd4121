"""What is the 90th percentile of 200,000 devices' latencies, if each sends one private bit?

Run it with `python examples/quantile.py`.
"""

import numpy as np

import fewbits


def main() -> None:
    milliseconds = np.random.default_rng(1).lognormal(4, 0.8, 200_000).round().clip(0, 16_383)
    print(f"The true one: {np.quantile(milliseconds, 0.9, method='inverted_cdf'):g} ms")

    study = fewbits.Study(task="quantile", q=0.9, range=(0, 16_383), epsilon=1.0, bits=1)
    for model in "public", "sequential":
        result = fewbits.run(study.replace(model=model), milliseconds, seed=7)
        print(f"{result.protocol}: {result.estimate:g} ms, between {result.low:.0f} and {result.high:.0f}")

    several = fewbits.run(study.replace(q=[0.25, 0.5, 0.75], bits=None), milliseconds, seed=7)
    print(f"The quartiles, from one study: {several.estimate}")

    # Without privacy, and with devices that may speak again, the answer is exact.
    exact = fewbits.run(study.replace(epsilon=None, bits=14, protocol="bisection"), milliseconds)
    print(f"bisection: {exact.estimate:g} ms, for {exact.traffic.payload_bits / exact.users:.1f} bits a device")


if __name__ == "__main__":
    main()
