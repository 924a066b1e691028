"""The cards in which a FITS image states its loss."""

import math
import textwrap

from .dataset import Attributes
from .fits_header import CARD, Header
from .loss import HISTORY, Loss, recorded

DIGESTS = "DATAMD5"  # ESO's, of all the file's data

_KEYWORDS = {  # in the order of a loss's terms
    "BPABSERR": "largest error, in physical units",
    "BPRELERR": "largest error, as a share of each value",
    "BPRMSERR": "largest RMS error, in physical units",
}
_PROGRAM, _, _EVENT = HISTORY.partition(" ")
_LINE = f"HISTORY {_PROGRAM} "


def stated(header: Header) -> Loss:
    values = (header.get(it, 0) for it in _KEYWORDS)
    return Loss(*(float(it) if isinstance(it, int | float) else math.inf for it in values))


def state(header: Header, attrs: Attributes) -> None:
    """That of a variable with these attributes, unless the header says it already."""
    if not (loss := recorded(attrs)) or loss == stated(header):
        return
    header.remove("|".join(_KEYWORDS))
    for (keyword, comment), value in zip(_KEYWORDS.items(), loss):
        text = repr(value).upper() if math.isfinite(value) else "'unknown'"
        if value:
            header.add(f"{keyword}= {text:>20} / {comment}")
    for line in textwrap.wrap(f"{_EVENT}{loss.rounded}", CARD - len(_LINE)):
        header.add(_LINE + line)


def strip(header: Header) -> None:
    """Of all that loss changes."""
    header.remove("|".join([*_KEYWORDS, DIGESTS]))
    header.remove_starting(_LINE)
