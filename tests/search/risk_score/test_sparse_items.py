import numpy as np
import pandas as pd
from scipy.special import expit

import oddsmith as om


def with_rare_flags(seed, effect=0):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(600, 2)), columns=["a", "b"])
    table = table.assign(**{f"flag{at}": random.permutation(600) < 14 for at in range(5)})
    log_odds = -1.5 + 0.8 * table.a + 0.5 * table.b + effect * table.flag0
    return table.assign(y=random.random(600) < expit(log_odds))


def flag_points(table):
    card = om.risk_score("y ~ .", table).card()
    lines = zip(card["condition"], card["points"], strict=True)
    return {condition: points for condition, points in lines if "flag" in condition}


def test_rare_noise_seldom_earns_points():
    earned = sum(len(flag_points(with_rare_flags(seed))) for seed in range(40))
    assert earned <= 4  # Of 200 flags.


def test_a_rare_flag_with_a_strong_effect_keeps_its_points():
    assert flag_points(with_rare_flags(0, effect=4))["flag0 == true"] >= 4
