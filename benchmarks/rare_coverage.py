"""Coverage of the orbit kernels' errors on random models with rare edges and states."""

import numpy as np

from closedform.algorithms.geometry.batch_orbits import estimate_batch
from tests.algorithms.geometry import rare_models

FAMILIES = {
    "2 states": (rare_models.draw_two_state_case, 300),
    "3 states, unifilar": (rare_models.draw_unifilar_case, 100),
    "4 states, product": (rare_models.draw_product_case, 100),
}


def print_coverage():
    print("| models | count | within 1 error | 2 | 3 | 5 | relative error of h: median | 99th percentile |")
    for name, (draw_case, count) in FAMILIES.items():
        generator, deviations, relative_errors = np.random.default_rng(2), [], []
        for index in range(count):
            matrices, rates, rate_errors = draw_case(generator)
            estimates = estimate_batch(matrices[None], ["h", "lyapunov", "d_lyapunov"], first_index=index)
            deviations.extend(rare_models.compute_deviations(estimates.values(), rates, rate_errors))
            relative_errors.append(estimates["h"][1].item() / rates[0])
        cells = [f"{np.mean(np.array(deviations) <= multiple):.1%}" for multiple in (1, 2, 3, 5)]
        cells += [f"{value:.1g}" for value in np.quantile(relative_errors, [0.5, 0.99])]
        print("|", " | ".join([name, str(count), *cells]), "|")


if __name__ == "__main__":
    print_coverage()
