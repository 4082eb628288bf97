"""Messages name Python's remedies. These are the same remedies for someone writing R."""

import re

_REWRITES = (
    (r"Use center\(x\) or scale\(x\)", "Use scale(x, scale = FALSE) or scale(x)"),
    # Only a factor whose levels move with the rows, such as cut(x, 3), can fail like this.
    (
        r"has levels in `data` that the source lacks.*",
        "depends on the other rows in the frame, so it would mean something else in new data. "
        "Write its breaks or levels into the formula.",
    ),
    (r"write C\((.*)\) in the formula", r"write factor(\1) in the formula"),
    (r"pandas\.to_datetime or pandas\.to_timedelta", "as.Date, as.POSIXct or as.difftime"),
    (r"pandas\.to_numeric", "as.numeric"),
    (r"`decimal`, `thousands` and `na_values`", "`dec` and `na.strings`"),
    (r"control=Control\((\w+)=", r"control = cqr_control(\1 = "),
    (r"pycqr\.Control\(", "cqr_control("),
    (r"Control's", "cqr_control()'s"),
    (r"the fit was saved without them.*", "the fit holds none. Refit with model = TRUE."),
    (r"`shift\.unsupported`", "shift_report(fit)$unsupported"),
    (r"pycqr\.r\.RQ", "'quantreg'"),
    (r"use `simulate`", "use cqr_simulate()"),
    (r"missing='raise'", "na.fail or missing = 'raise' is set"),
    (r"\b(missing|method|weights)='", r"\1 = '"),
    (r"\bor None, not\b", "or NULL, not"),
)


def for_r(message: str) -> str:
    for pattern, replacement in _REWRITES:
        message = re.sub(pattern, replacement, message)
    return message
