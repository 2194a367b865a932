import io
import re

import pytest
from rich.console import Console

from dbcluster.demo import ROWS, run_demo


@pytest.mark.parametrize("width", [40, 200])
def test_the_demo_finds_and_draws_the_four_shapes(width):
    screen = io.StringIO()
    run_demo(Console(file=screen, width=width))
    text = screen.getvalue()

    clusters = re.findall(r"^ (\S) +\d +([\d,]+) +(\w+ \w+)", text, re.MULTILINE)
    assert [shape for _, _, shape in clusters] == ["outer ring", "upper moon", "lower moon", "inner ring"]
    assert sum(int(rows.replace(",", "")) for _, rows, _ in clusters) == ROWS
    assert all(3 * mark in text for mark, _, _ in clusters)
    assert float(text.split()[-1]) > 0.97
    assert max(map(len, text.splitlines())) <= width
