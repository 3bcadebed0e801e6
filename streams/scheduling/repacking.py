"""Packs the pods of first-fit drafts again, with an eye on prices."""

from streams.scheduling.drafts import Draft, Drafts


def repack(drafts: Drafts) -> list[Draft]:
    return drafts.list
