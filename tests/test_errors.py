import pytest

from pbayes.errors import PbayesWarning
from pbayes.io.read import read_table


def test_a_warning_points_at_the_line_that_called_the_package(tmp_path):
    path = tmp_path / "twice.csv"
    path.write_text("a,a\n1,2\n")
    with pytest.warns(PbayesWarning, match="names repeat") as caught:
        read_table(path)
    assert [warning.filename for warning in caught] == [__file__]
