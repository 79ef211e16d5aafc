"""Words in headers and cells that say when a column is filled in."""

import re

from leadtime.tables.table import Column, tokenize_header

_TIME = r"(days?|hours?|hrs|minutes|mins|weeks?|time|duration)"
_QUANTITY = r"(qty|quantity|amount|amt|units|pieces|pcs|weight|value|per|percent)"
_DOCUMENT = r"(order|issue|ticket|case|job|task|delivery|billing|invoice|shipping|system|overall|sla|final|current)"
_FULFILLED = r"(delivered|shipped|received|produced|billed|invoiced|returned|consumed|done)"
# These patterns match whole words of a tokenized header.
_ACTUAL_PATTERN = r"actuals?|completed|rejected|scrapped|breach(ed)?|spent|ist(dauer|zeit|menge|kosten|stunden)"
_OUTCOME_PATTERN = "|".join(
    [
        r"overdue|past due|lateness|tardiness|overrun|slippage|elapsed|reopen(ed|s)?|resolved|otif|worklog|work ratio",
        rf"{_TIME} (late|early|open|taken|logged|worked|delay(ed)?|variance|in status|to (close|resolution))",
        rf"(logged|worked|effective|real|remaining|delay( in)?) {_TIME}|remaining estimate",
        r"(schedule|cost|delivery) (variance|delay)|sla (met|missed|violat\w+)|(met|made|missed|within) sla",
        r"^(is |was |delivered )?(late|delayed|on ?time)( flag| delivery)?$",
        rf"^({_DOCUMENT} )*(status|resolution)( category| code| type| time| details)?$",
        rf"{_FULFILLED} {_QUANTITY}|{_QUANTITY} {_FULFILLED}|(confirmed|conf) (yield|scrap)|scrap (qty|quantity)",
        r"(closed|finished|delivered) by|clos(e|ure|ing) (code|reason|notes?)",
        r"(delay|late) reason|last (updated|modified)",
        r"delivery note|goods receipt (no|number|document|qty)|invoice (no|nr|number|#)|tracking (no|number)",
        r"lieferschein\w*|rechnungsn\w+|gutmenge|ausschuss(menge)?|verspätung|verzug\w*",
        r"^ist (dauer|zeit|menge|kosten)",
    ]
)
_END_PATTERN = r"end|ended|finish|finished|complete|completion|closed|delivered|shipped"
_PLAN_PATTERN = (
    r"plan(ned)?|estimated?|est|expected|promised?|quoted?|requested|scheduled|standard|std|budget(ed)?|target|"
    r"allowed|forecast|soll\w*"
)
_HISTORY_PATTERN = r"previous|prev|prior|histor\w+|average|avg|last (year|month|order)|at (start|order|release)"
_SIZE_PATTERN = r"qty|quantity|length|width|height|depth|thickness|weight|area|volume|size|distance"
_DEVIATION_PATTERN = r"vs|versus|minus|per|ratio|variance|deviation|diff(erence)?|delta|over|remaining"
_OUTCOME_CELL_PATTERN = (
    r"^(done|closed|resolved|completed?|finished|delivered|invoiced|cancell?ed|rejected|fixed|duplicate|"
    r"won.?t (fix|do)|cannot reproduce|late|delayed|overdue|early|on.?time|met|missed|breached|"
    r".*\b(teco|clsd|dlv)\b.*)$"
)


def is_outcome_header(header: str, is_date: bool) -> bool:
    """Return True for "Actual hours" or "Days late", and False for "Previous actual hours" or "Days late allowed"."""
    if _search_words(_HISTORY_PATTERN, header):
        return False
    if _search_words(_ACTUAL_PATTERN, header):
        return True
    is_outcome = _search_words(_OUTCOME_PATTERN, header) or (is_date and _search_words(_END_PATTERN, header))
    return is_outcome and not is_input_header(header, _PLAN_PATTERN)


def is_input_header(header: str, pattern: str = f"{_PLAN_PATTERN}|{_SIZE_PATTERN}") -> bool:
    """Return True for a plan or a size, such as "Estimate" or "Quantity", and False for "Quantity per day"."""
    return _search_words(pattern, header) and not _search_words(_DEVIATION_PATTERN, header)


def has_outcome_cells(column: Column) -> bool:
    """Return whether nearly all cells are outcomes, such as "Done" and "Cancelled", or "Late" and "On time"."""
    return len(column.texts) <= 30 and column.compute_fraction(column.match_texts(_OUTCOME_CELL_PATTERN)) > 0.9


def _search_words(pattern: str, header: str) -> bool:
    return re.search(rf"(?<!\S)({pattern})(?!\S)", " ".join(tokenize_header(header))) is not None
