"""What the rules for events share: patterns over a column of text, and joining linked markets."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from brierlab.core.arrays import Array

# Durations in microseconds, as times are here.
MINUTE = 60_000_000
HOUR = 60 * MINUTE

_STOCK_PHRASES = (
    r"tb[ad]|n/?a|unknown|untitled(?: \w+)?|question|to be (?:determined|announced)|"
    r"(?:an? |this is an? )?(?:placeholder|simulated|test|dummy|sample)(?: question| market)?|"
    r"(?:question|title|text) (?:not available|unavailable|withheld|redacted|text|goes here)|"
    r"no (?:question|title)(?: \w+)?|redacted|lorem ipsum.*"
)
_NO_QUESTION = rf"(?i)^[^\pL\pN]*(?:{_STOCK_PHRASES})?[^\pL\pN]*$"


def says_nothing(questions: pd.Series[str]) -> pd.Series[bool]:
    """Whether each is a stock phrase that stands where a question should be."""
    found = pc.match_substring_regex(pa.array(questions), _NO_QUESTION)
    return pd.Series(np.asarray(found, bool), questions.index, dtype=bool)


# Arrow is called directly because pandas would run these patterns row by row, in Python.
def extract(text: pd.Series[str], pattern: str, group: str = "key") -> pd.Series[str]:
    found = pc.struct_field(pc.extract_regex(pa.array(text), pattern), group)
    return pd.Series(pd.array(found, dtype="str"), text.index)


def substitute(text: pd.Series[str], pattern: str, replacement: str) -> pd.Series[str]:
    replaced = pc.replace_substring_regex(pa.array(text), pattern, replacement)
    return pd.Series(pd.array(replaced, dtype="str"), text.index)


def connected(count: int, links: list[tuple[Array, Array]]) -> Array:
    """Label each market with the lowest one it is linked to through (markets, groups) pairs."""
    label = np.arange(count)
    while True:
        before = label.copy()
        for members, groups in links:
            lowest = np.full(groups.max(initial=0) + 1, count)
            np.minimum.at(lowest, groups, label[members])
            np.minimum.at(label, label[members], lowest[groups])
            label = label[label]
        if (label == before).all():
            return label
