"""Numbers as people write them: 0.62, 0,62, 62%, $1.50 and 11,617."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from brierlab.importers.sheet import Sheet

BLANKS = ["na", "n/a", "#n/a", "null", "none", "nan", "-nan", "nat", "<na>", "\\n", "-"]

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_GROUPED = r"[1-9]\d{{0,2}}(?:{0}\d{{3}})+"


def read_numbers(column: Any, kind: str, decimal_comma: bool) -> NDArray[np.float64]:
    """An Arrow column as ``spelled_numbers`` reads it, but quickly where the numbers are plain."""
    if not (kind == "count" and decimal_comma):  # there, 11.000 is not 11
        with suppress(pa.ArrowInvalid):
            numbers = pc.cast(column, pa.float64())
            if pc.all(pc.is_finite(numbers), min_count=0).as_py():
                return np.asarray(numbers.to_numpy(), np.float64)
    text = column.cast(pa.string()).to_pandas().astype("str")
    return np.asarray(spelled_numbers(text, kind, decimal_comma), np.float64)


def spelled_numbers(text: pd.Series[str], kind: str, decimal_comma: bool) -> pd.Series[float]:
    """NaN where blank, and infinity where the text is not one clear number of this kind."""
    plain = text.str.lower().str.replace("[\\s\u00a0\u202f'’$]|usd", "", regex=True)
    plain = plain.str.replace("−", "-")
    unclear = pd.Series(False, text.index)
    if kind != "share":
        # Between 0 and 1 a comma can only be a decimal one; elsewhere it may group thousands.
        commas = plain.str.fullmatch(_GROUPED.format(",") + r"(?:\.\d+)?")
        dots = plain.str.fullmatch(_GROUPED.format(r"\.") + r"(?:,\d+)?")
        one_comma = plain.str.fullmatch(r"\d+,\d{3}")
        if kind == "usd":
            # 1,234 and 1.234 are clear only in a file that keeps to one decimal mark.
            has_comma = plain.str.contains(",")
            uses_points = bool((plain.str.contains(".", regex=False) & ~dots).any())
            unclear = commas & one_comma & (uses_points or not decimal_comma)
            unclear |= dots & ~has_comma & (decimal_comma and bool(has_comma.any()))
            commas &= ~one_comma
            dots &= has_comma
        plain = plain.mask(commas, plain.str.replace(",", ""))
        plain = plain.mask(dots, plain.str.replace(".", ""))
    scaled = plain.str.fullmatch(".*[%¢]") & (kind == "share")
    plain = plain.mask(scaled, plain.str[:-1]).str.replace(",", ".")
    clear = plain.str.fullmatch(_NUMBER) & ~unclear
    numbers = plain.where(clear).astype("float64")
    numbers = numbers.mask(scaled, numbers / 100)
    return numbers.mask(~clear & text.notna() & ~text.str.lower().isin(BLANKS), np.inf)


def check_numbers(sheet: Sheet, name: str, kind: str, numbers: NDArray[np.float64]) -> None:
    """``sheet`` holds the column as it was written."""
    example = {"share": "0.62 or 62%", "usd": "1234.5, without grouping", "count": "1234"}[kind]
    sheet.refuse(
        np.isinf(numbers), name, f"{{}} is not a clear number. Write it like {example}, or leave "
        "it empty.",
    )  # fmt: skip
    sheet.refuse(numbers < 0, name, "{} is negative. Give zero or more.")
    if kind == "share":
        sheet.refuse(
            numbers > 1, name, "{} is not between 0 and 1. If the column is in percent or cents, "
            "divide it by 100 or write 62% or 62¢.",
        )  # fmt: skip
    if kind == "count":
        bad = (numbers > np.floor(numbers)) | (numbers >= 2**31)
        sheet.refuse(bad, name, "{} is not a whole number below 2 billion. Correct it.")
