import pytest

from jobdeck.cli import common
from jobdeck.cli.common import CommandError


def test_a_name_that_is_given_twice_is_refused():
    with pytest.raises(CommandError, match="--sweep names env 2 times"):
        common.pairs(["env=SEED=1..3", "a=1", "env=LR=1..2"], "--sweep")
    with pytest.raises(CommandError, match="--workers names gpu 2 times"):
        common.counts(["gpu=1", "gpu=2"])
