"""How many items each segment must have, by its rules and by what the examinee has been given."""

from shadowcat.exposure.offer import Offer


def fewest_by_segment(lengths: list[range], offer: Offer) -> list[int]:
    """The least length of each segment, with the items that are ``wanted`` of the present one."""
    counts = offer.sequence.segment_counts()
    if offer.wanted:
        counts[offer.sequence.segment] += offer.wanted
    return [max(count, own.start) for count, own in zip(counts, lengths, strict=True)]
