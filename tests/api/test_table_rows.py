import pandas as pd
import pytest

from drawn import birthwt_model


@pytest.mark.parametrize("name", ["odds_ratios", "coefficients", "performance", "describe"])
def test_a_data_frame_made_from_a_table_is_that_table(name):
    table = getattr(birthwt_model(), name)()
    frame = pd.DataFrame(table)
    assert frame.shape == (len(table), len(table.columns))
    pd.testing.assert_frame_equal(frame, table.to_pandas())
