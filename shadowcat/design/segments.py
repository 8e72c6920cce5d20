"""From a design's segments and stop rules to what ends each segment."""

import numpy as np

from shadowcat.delivery.progress import Progress
from shadowcat.delivery.segments import Segment, SegmentEnds
from shadowcat.delivery.state import State
from shadowcat.design.design import Design
from shadowcat.stopping.forecast import later_segments_suffice, needs_forecast, segment_forecast_of


def segment_ends(design: Design) -> SegmentEnds | None:
    """None where the best shadow test decides how long each segment is."""
    blueprint, table, whole = design.blueprint, design.bank.attributes, design.stop_rules
    # A plan of the length that is forecast has room for each segment's best items already.
    is_planned = needs_forecast(blueprint)
    if not any(design.segment_stop_rules) and (
        is_planned or not (table.segments and design.ends_early)
    ):
        return None
    segments = []
    for items, rules in zip(table.segments.values(), design.segment_stop_rules, strict=True):
        dimensions = np.asarray(design.bank.items.slopes[items & table.scored].any(0))
        if rules is None:
            segments.append(Segment(items, dimensions, None, None))
        else:
            needed = segment_forecast_of(blueprint, design.criterion, rules)
            segments.append(Segment(items, dimensions, rules.fired, needed))

    members = [np.flatnonzero(segment.items) for segment in segments]

    def goes_on(progress: Progress, state: State) -> bool:
        if not whole.can_be_forecast:
            return not whole
        return not (
            is_planned or later_segments_suffice(members, design.criterion, whole, progress, state)
        )

    return SegmentEnds(segments, goes_on)
