import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

from pbayes import PbayesWarning, voting
from pbayes.report.page import write_page
from pbayes.report.vote import draw_clusters, draw_weights, vote_report
from pbayes.tools.vote.combine import hold_vote
from pbayes.tools.vote.result import VoteSettings
from pbayes.tools.vote.table import read_opinions
from tests.voting import cases

SETTINGS = VoteSettings(4, "descending", True, "bounded", "midpoint", "first-member", None, 0)


@pytest.fixture
def worked():
    return hold_vote(read_opinions(pd.DataFrame(cases.OPINIONS, columns=list("abcd"))), SETTINGS)


def test_the_bars_are_the_papers_table_2(worked):
    figure = Figure()
    draw_clusters(worked, figure)
    even, odd = (bars.get_data().values for bars in figure.axes[0].patches)
    assert_allclose(even + odd, sorted(cases.DISAGREEMENT, reverse=True), atol=1e-6)
    assert np.flatnonzero(even).tolist() == [0, 1, 5, 6, 7, 8]


def test_each_panel_draws_the_weights_of_its_ordering(worked):
    figure = Figure()
    draw_weights([worked, worked.with_settings(ordering="ascending")], figure)
    ascending = voting.run(cases.OPINIONS, 4, ordering="ascending", ordinal=True).weights
    for axes, expected in zip(figure.axes, (cases.WEIGHTS, ascending), strict=True):
        assert_allclose(
            np.transpose([line.get_ydata() for line in axes.lines]), expected, atol=1e-9
        )


def test_the_page_says_when_weights_left_their_range(worked, tmp_path):
    with pytest.warns(PbayesWarning, match="left their range"):
        report = vote_report(worked.with_settings(rule="paper"), "table 1")
    write_page(report, tmp_path / "r.html")
    assert "left their range in descending" in (tmp_path / "r.html").read_text()
