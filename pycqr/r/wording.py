"""The phrases of `pycqr.common.messages`, for someone writing R."""

from pycqr.common.messages import worded

R = {
    "argument": "{0} = {1!r}",
    "as date": "as.Date, as.POSIXct or as.difftime",
    "as number": "as.numeric, or read the file with the right `dec` and `na.strings`",
    "centre": "scale(x, scale = FALSE)",
    "control": "cqr_control()",
    "control option": "control = cqr_control({0} = {1})",
    "factor": "factor({0})",
    "lonely": "options(survey.lonely.psu = '{0}')",
    "missing raises": "na.fail or missing = 'raise' is set",
    "no rows": "the fit holds none. Refit with model = TRUE.",
    "none": "NULL",
    "quantreg": "'quantreg'",
    "simulate": "cqr_simulate()",
    "unsupported": "shift_report(fit)$unsupported",
}


def for_r(message: str | BaseException) -> str:
    """A message, or that of an error or a warning."""
    if isinstance(message, BaseException):
        is_text = len(message.args) == 1 and isinstance(message.args[0], str)
        message = message.args[0] if is_text else str(message)
    return worded(message, R)
