"""The plain, frozen data that a scan is made of. Nothing here refers to the user's objects."""

from nbhelpers.model.records.faults import BatchFault, Caught, Fault, State
from nbhelpers.model.records.forms import Anatomy, Family, Field, Flaw, Form, Part, Value
from nbhelpers.model.records.origin import Origin
from nbhelpers.model.records.pilot import Randomness, ReadCost, SideEffects
from nbhelpers.model.records.setup import RankShare, Setup
from nbhelpers.model.records.trials import Pairing, Step, Trial

__all__ = [
    "Anatomy",
    "BatchFault",
    "Caught",
    "Family",
    "Fault",
    "Field",
    "Flaw",
    "Form",
    "Origin",
    "Pairing",
    "Part",
    "Randomness",
    "RankShare",
    "ReadCost",
    "Setup",
    "SideEffects",
    "State",
    "Step",
    "Trial",
    "Value",
]
