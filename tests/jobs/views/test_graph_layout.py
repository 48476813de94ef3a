import random
from itertools import combinations

import pytest

from jobs.views.graph_layout import HEIGHT, WIDTH, lay_out


@pytest.mark.parametrize("seed", range(30))
def test_no_box_covers_another_or_an_arrow_and_all_are_in_the_picture(seed):
    chance, sources = random.Random(seed), {}
    for number in range(chance.randint(1, 25)):
        sources[str(number)] = chance.sample(list(sources), min(len(sources), chance.randint(0, 3)))
    layout = lay_out(sources)
    corners = list(layout.boxes.values())
    assert all(0 <= x <= layout.width - WIDTH and 0 <= y <= layout.height - HEIGHT for x, y in corners)
    assert all(abs(x1 - x2) > WIDTH or abs(y1 - y2) > HEIGHT for (x1, y1), (x2, y2) in combinations(corners, 2))
    for (source, target), (start, *between, end) in layout.arrows.items():
        assert (start[0], end[0]) == (layout.boxes[source][0] + WIDTH, layout.boxes[target][0])
        assert not any(
            left <= x <= left + WIDTH and top <= y <= top + HEIGHT for x, y in between for left, top in corners
        )
