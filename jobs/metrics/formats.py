"""The named numbers in one line of text, and what a name says about its number."""

import contextlib
import json
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

LONGEST_LINE = 10_000
STEP, EPOCH, METRIC, OTHER, NEVER = "step", "epoch", "metric", "other", "never"

_NUMBER = r"[-+]?(?:(?:\d{1,40}\.?\d{0,40}|\.\d{1,40})(?:e[-+]?\d{1,3})?|nan|infinity|inf)"
_SPLITS = "train|training|val|valid|validation|test|eval|dev|best|mean|avg|average|packet"
# A space alone may follow these, as in "step 100: train loss 4.2".
_AFTER_A_USUAL_NAME = "|".join(
    f"(?<={word})" for word in ("loss", "accuracy", r"\bacc", r"\bstep", r"\bepoch", r"\biter")
)
_PAIR = re.compile(
    rf"""(?<![\w./@-]) (?P<name> (?:(?:{_SPLITS})\ )? [a-z][\w./@-]{{0,99}}+ )
    (?: ['"]?\ ?[=:]\ *+ | (?:{_AFTER_A_USUAL_NAME})\ ++ )
    (?: tensor\( | np\.float\d\d\( | ['"] | (?:(?<=step\ )|(?<=epoch\ ))\[ )?
    (?P<number> (?>{_NUMBER}) ) (?: /(?P<whole>\d{{1,15}}+) )?
    (?! \w | [-.:/]\d | ,\d{{3}}\b )  # or it has a unit, or is part of a date, a version or an address
    """,
    re.IGNORECASE | re.ASCII | re.VERBOSE,
)
# A secret's value was among a number's digits, or was the step.
_MASKED_NUMBER = re.compile(r"[=:] ?[-+\d.]*(\d\.?\*{3}|\*{3}\.?\d)|(step|iter|epoch)\W{1,3}\*{3}(?!\*)", re.IGNORECASE)
_IS_NUMBER = re.compile(_NUMBER, re.IGNORECASE | re.ASCII)
_LOWER = "loss|losses|nll|perplexity|ppl|mae|mse|rmse|mape|wer|cer|fid|logloss|mlogloss"
_HIGHER = r"acc|accuracy|f1|auc|auroc|bleu|rouge[12l]?|iou|miou|dice|psnr|ssim|recall|ndcg|r2|reward|score|top[15]"
# As in val_loss, loss/train, acc@5, acc1, and train_loss_epoch.
_AROUND = r"(?:.*[-_./])?(?:{})(?:@?\d+|/.+|_(?:step|epoch|mean|avg|train|val|test))?"
_IS_LOWER, _IS_HIGHER = re.compile(_AROUND.format(_LOWER)), re.compile(_AROUND.format(_HIGHER))
_IS_STEP = re.compile(r"(?:(?:train|trainer|training)[_/])?(?:global_?)?(?:step|iter|iteration)")
_IS_EPOCH = re.compile(r"(?:(?:train|training)[_/])?epoch")
_IS_NEVER = re.compile(
    r"v_num|ts|eta|took|version|level|pid|rank|created|(?:.*[-_./])?(?:time|timestamp|elapsed|duration|runtime|latency)"
    r"|packet_.*|oom_.*|.*\.py"
)
# It is in every line that has a position or a metric, and looking for it is quick.
HINT = rf"{_LOWER}|{_HIGHER}|step|iter|epoch|%\|"


class Pair(NamedTuple):
    name: str
    value: float
    is_whole: bool  # it was written without a point or an exponent
    of: int = 0  # as in 3/10


def pairs(text: str) -> list[Pair]:
    if len(text) > LONGEST_LINE or ("***" in text and _MASKED_NUMBER.search(text)):
        return []
    if (start := text.find('{"')) >= 0 and text.rstrip().endswith("}"):
        with contextlib.suppress(ValueError, RecursionError, OverflowError):
            return [*_in_text(text[:start]), *_in_json("", json.loads(text[start:]))]
    return _in_text(text)


def _in_text(text: str) -> list[Pair]:
    return [
        Pair(name.replace(" ", "_"), float(number), number.lstrip("+-").isdigit(), int(whole or 0))
        for name, number, whole in _PAIR.findall(text)
    ]


def _in_json(name: str, value: Any) -> Iterator[Pair]:
    if isinstance(value, dict):
        for key, each in value.items():
            yield from _in_json(f"{name}/{key}" if name else key, each)
    elif isinstance(value, str) and not _IS_NUMBER.fullmatch(value):
        yield from _in_text(value)  # the message of a structured log
    elif isinstance(value, int | float | str) and not isinstance(value, bool) and name.isprintable():
        yield Pair(name[:100], float(value), isinstance(value, int))


@lru_cache(2000)
def role_of(name: str) -> str:
    name = name.lower()
    roles = {STEP: _IS_STEP.fullmatch(name), EPOCH: _IS_EPOCH.fullmatch(name), NEVER: _IS_NEVER.fullmatch(name)}
    return next((role for role, found in roles.items() if found), METRIC if goal_of(name) else OTHER)


def goal_of(name: str) -> str:
    """Which end is best: min, max, or blank where its name does not say."""
    return "min" if _IS_LOWER.fullmatch(name.lower()) else "max" if _IS_HIGHER.fullmatch(name.lower()) else ""
