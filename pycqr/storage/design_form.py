"""Format 3: the formula, the schema and the settings."""

from typing import Any

from scipy import sparse

from pycqr.common.fields import (
    FLAG,
    INTEGER,
    LABEL,
    NUMBER,
    TEXT,
    TREE,
    added,
    array,
    items,
    maybe,
    one_of,
    pairs,
    record,
)
from pycqr.common.settings import Control, Settings
from pycqr.design.cells import Cells
from pycqr.design.formulas import PythonFormula
from pycqr.design.offsets import Offset
from pycqr.design.r_formula import RFormula
from pycqr.design.schema import Column
from pycqr.design.sites import Sites
from pycqr.design.specification import Design
from pycqr.design.terms import Block, Part, Term
from pycqr.inputs.samples import RowCounts

_NAMES = items(TEXT)
_PYTHON = record(PythonFormula, text=TEXT, left=TEXT, right=items(_NAMES), state=TREE)
_R = record(
    RFormula,
    text=TEXT,
    response=TEXT,
    response_variables=_NAMES,
    uses=pairs(_NAMES),
    factors=_NAMES,
    bare=_NAMES,
    numbered=_NAMES,
    offset_labels=added(maybe(_NAMES)),
    censoring=added(maybe(TEXT)),
)


def _coding(data: Any, indices: Any, indptr: Any, shape: Any) -> sparse.csr_array:
    matrix = sparse.csr_array((data, indices, indptr), shape)
    matrix.check_format()  # SciPy does not check the indices when it multiplies
    return matrix


_COLUMN = record(Column, name=TEXT, kind=TEXT, levels=items(LABEL))
_CODING = record(
    _coding,
    data=array("fi", "entries"),
    indices=array("i", "entries"),
    indptr=array("i", "rows"),
    shape=items(INTEGER),
)
_PART = record(Part, block=TEXT, coding=maybe(_CODING))
_CELLS = record(Cells, usual=pairs(NUMBER), codes=items(items(INTEGER)))
_SITES = record(
    Sites,
    column=_COLUMN,
    labels=items(LABEL),
    is_ordered=FLAG,
    constants=_NAMES,
    withheld=items(NUMBER),
)
DESIGN = record(
    Design,
    formula=one_of(python=(PythonFormula, _PYTHON), r=(RFormula, _R)),
    variables=pairs(_COLUMN),
    blocks=pairs(record(Block, column=_COLUMN, fill=array("f", "columns"), has_missing=FLAG)),
    terms=items(record(Term, parts=items(_PART), names=_NAMES)),
    treatment=maybe(TEXT),
    withheld=items(_CELLS),
    event_code=added(maybe(INTEGER)),
    sites=added(maybe(_SITES)),
    offset=added(maybe(record(Offset, labels=_NAMES, matched_range=maybe(items(NUMBER))))),
)
_CONTROL = record(
    Control,
    width=LABEL,
    depth=LABEL,
    members=LABEL,
    steps=LABEL,
    batch_size=LABEL,
    learning_rate=LABEL,
    ratio_loss=LABEL,
    ratio_width=LABEL,
    ratio_steps=LABEL,
    neighbours=added(maybe(FLAG).then(lambda is_allowed: None if is_allowed else False, bool)),
)
SETTINGS = record(
    Settings,
    taus=items(NUMBER),
    method=TEXT,
    weighting=TEXT,
    temper=LABEL,
    truncate=LABEL,
    missing=TEXT,
    seed=INTEGER,
    control=_CONTROL,
    bounds=items(NUMBER),
    are_bounds_given=FLAG,
    given_temper=maybe(NUMBER),
)
COUNTS = pairs(
    record(
        RowCounts,
        given=INTEGER,
        dropped=pairs(INTEGER),
        filled_in=INTEGER,
        clusters=INTEGER,
        has_design_weights=FLAG,
        repeat_groups=INTEGER,
        counted=NUMBER,
        copies=INTEGER,
        clusters_repeats=FLAG,
        without_group=INTEGER,
        worth=added(maybe(NUMBER)),
        survey=added(maybe(TEXT)),
        survey_df=added(maybe(INTEGER)),
        censored=added(maybe(INTEGER)),
    )
)
