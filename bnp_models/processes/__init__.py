"""Exact laws and simulators of random partitions and feature allocations."""

from bnp_models.processes.crp import (
    concentration_for,
    expected_tables,
    log_eppf,
    simulate_crp,
    stick_breaking,
    table_count_pmf,
)
from bnp_models.processes.ibp import (
    beta_frequencies,
    feature_count,
    left_order,
    log_efpf,
    log_frequency_efpf,
    log_left_ordered,
    simulate_frequency_model,
    simulate_ibp,
)
from bnp_models.processes.kingman import KingmanPaintbox
from bnp_models.processes.paintbox import FeaturePaintbox, has_efpf
from bnp_models.processes.sparse_crp import (
    expected_colours,
    expected_restaurants,
    harmonic,
    log_intensity,
    log_product,
    restaurant_count,
    simulate_sparse_crps,
    simulate_urn,
)

__all__ = [
    "FeaturePaintbox",
    "KingmanPaintbox",
    "beta_frequencies",
    "concentration_for",
    "expected_colours",
    "expected_restaurants",
    "expected_tables",
    "feature_count",
    "harmonic",
    "has_efpf",
    "left_order",
    "log_efpf",
    "log_eppf",
    "log_frequency_efpf",
    "log_intensity",
    "log_left_ordered",
    "log_product",
    "restaurant_count",
    "simulate_crp",
    "simulate_frequency_model",
    "simulate_ibp",
    "simulate_sparse_crps",
    "simulate_urn",
    "stick_breaking",
    "table_count_pmf",
]
