"""Instance types and their prices, as the log records them."""

from streams.log.objects.common import Labels, Part, Quantities


class Offering(Part):
    capacity_type: str
    zone: str
    price: float  # Per hour.


class InstanceType(Part):
    name: str
    resources: Quantities
    offerings: tuple[Offering, ...]
    architecture: str = "amd64"
    operating_systems: tuple[str, ...] = ("linux",)
    labels: Labels = {}
