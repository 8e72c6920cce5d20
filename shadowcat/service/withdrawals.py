"""Which versions of a published design an item is withdrawn from."""

from collections.abc import Collection, Sequence

from shadowcat.bank.bank import Bank


def inherited(bank: Bank, earlier: Sequence[tuple[Bank | None, Collection[str]]]) -> list[str]:
    """Return the items that start out withdrawn in a new version of a design.

    An item is withdrawn if it is so in the latest version that has it, or in the latest with the
    same parameters for it. So a restored correction stays in, and a returning fault stays out.

    Parameters
    ----------
    bank
        The new version's.
    earlier
        Each earlier version's bank and withdrawn items, the latest first. The bank is None if that
        version cannot be loaded, as without a plugin; all its withdrawals then carry over.
    """
    earlier = [(own, set(map(bank.attributes.own_spelling, gone))) for own, gone in earlier]
    found = {item for own, gone in earlier if own is None for item in gone} & set(bank.ids)
    known = [(own, gone) for own, gone in earlier if own is not None]
    for item in {item for _, gone in known for item in gone} & set(bank.ids):
        having = [(own, gone) for own, gone in known if item in own.attributes.index]
        alike = [pair for pair in having if _parameters(pair[0], item) == _parameters(bank, item)]
        if any(item in gone for _, gone in having[:1] + alike[:1]):
            found.add(item)
    return sorted(found)


def _parameters(bank: Bank, item: str) -> object:
    return bank.items.item(bank.attributes.index[item])
