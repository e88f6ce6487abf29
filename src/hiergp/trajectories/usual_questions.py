"""The questions that a report answers unasked, by the names of the readings and of the arms."""

import re

from hiergp.trajectories.arm_labels import find_combinations, find_reference
from hiergp.trajectories.responses import Criteria
from hiergp.trajectories.results import TrajectoryFit

# Measures of efficacy and response are reported unasked where the column's name is a tumour's.
_VOLUME = re.compile(r"(?i)vol|mm\^?[3³]|\btv\b")
_DIAMETER = re.compile(r"(?i)diam|\bsl?d\b|\bsod\b|\b[cm]m\b")
_SIZE = re.compile(r"(?i)tumou?r|lesion|burden|size")


def usual_questions(fit: TrajectoryFit) -> list[str]:
    """Those of "efficacy", "synergy" and "responses" that apply to the study."""
    name, arms = fit.model.y.replace("_", " "), fit._design.individuals.arms.names
    sizes = any(pattern.search(name) for pattern in (_VOLUME, _DIAMETER, _SIZE))
    if not (sizes and fit._resolved.transform.floored and len(arms) > 1):
        return []
    criteria = criteria_by_name(fit)
    applies = {
        "efficacy": True,
        "synergy": find_combinations(arms, find_reference(arms).code),
        # RECIST judges a patient's summed lesions, not each of them.
        "responses": criteria == "mrecist" or (criteria and not fit._resolved.levels),
    }
    return [question for question, wanted in applies.items() if wanted]


def criteria_by_name(fit: TrajectoryFit) -> Criteria | None:
    """mRECIST if the readings' column is called a volume, and RECIST if a length."""
    name = fit.model.y.replace("_", " ")
    return "mrecist" if _VOLUME.search(name) else "recist" if _DIAMETER.search(name) else None
