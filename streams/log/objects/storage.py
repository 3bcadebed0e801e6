"""What ties a pod's volumes to zones and to a node's attach limit."""

from msgspec import field

from streams.log.objects.common import Int32, NodeSelector, Part, Resource
from streams.log.objects.pods import Present


class ClaimSpec(Part):
    volume_name: str = ""
    storage_class_name: str | None = None


class ClaimStatus(Part):
    phase: str = ""


class PersistentVolumeClaim(Resource):
    spec: ClaimSpec = field(default_factory=ClaimSpec)
    status: ClaimStatus = field(default_factory=ClaimStatus)


class VolumeAffinity(Part):
    required: NodeSelector | None = None


class CsiSource(Part):
    driver: str = ""


class VolumeSpec(Part):
    node_affinity: VolumeAffinity | None = None
    csi: CsiSource | None = None
    local: Present | None = None
    host_path: Present | None = None


class PersistentVolume(Resource):
    spec: VolumeSpec = field(default_factory=VolumeSpec)


class TopologyLabel(Part):
    key: str
    values: tuple[str, ...] = ()


class TopologyTerm(Part):
    match_label_expressions: tuple[TopologyLabel, ...] = ()


class StorageClass(Resource):
    provisioner: str = ""
    volume_binding_mode: str = "Immediate"
    allowed_topologies: tuple[TopologyTerm, ...] = ()


class AttachLimit(Part):
    count: Int32 | None = None


class CsiDriver(Part):
    name: str
    allocatable: AttachLimit | None = None


class CsiNodeSpec(Part):
    drivers: tuple[CsiDriver, ...] | None = None


class CSINode(Resource):
    spec: CsiNodeSpec = field(default_factory=CsiNodeSpec)
