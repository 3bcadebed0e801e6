"""Turns manifests that were never applied into the pending pods that they would make."""

from collections.abc import Iterator
from typing import Annotated

import msgspec
from msgspec import Meta, Struct, field
from msgspec.structs import replace

from producers.files.manifests import Manifest, explain, kube_object
from streams.errors import UserError
from streams.log.objects import KubeObject
from streams.log.objects.common import Metadata, Owner, Part
from streams.log.objects.pods import ClaimSource, Pod, PodCondition, PodStatus, PodTemplate, Volume
from streams.log.objects.storage import ClaimSpec, PersistentVolumeClaim

MOST_PODS = 150_000  # What Kubernetes supports in one cluster.

_VERSIONS = {"Deployment": "apps/v1", "ReplicaSet": "apps/v1", "StatefulSet": "apps/v1", "Job": "batch/v1"}
_PENDING = PodStatus(conditions=(PodCondition("PodScheduled", "False", "Unschedulable"),))
_Count = Annotated[int, Meta(ge=0)]


class _ClaimTemplate(Part):
    metadata: Metadata = field(default_factory=Metadata)
    spec: ClaimSpec = field(default_factory=ClaimSpec)


class _Ordinals(Part):
    start: _Count = 0


class _Spec(Part):
    template: PodTemplate
    replicas: _Count | None = None
    parallelism: _Count | None = None
    completions: _Count | None = None
    suspend: bool = False
    ordinals: _Ordinals = field(default_factory=_Ordinals)
    volume_claim_templates: tuple[_ClaimTemplate, ...] = ()


class _Workload(Struct):
    kind: str
    metadata: Metadata
    spec: _Spec

    @property
    def namespace(self) -> str:
        return self.metadata.namespace or "default"

    @property
    def count(self) -> int:
        spec = self.spec
        if self.kind != "Job":
            return 1 if spec.replicas is None else spec.replicas
        at_once = 0 if spec.suspend else 1 if spec.parallelism is None else spec.parallelism
        return at_once if spec.completions is None else min(at_once, spec.completions)


def objects_of(manifests: list[Manifest]) -> tuple[list[KubeObject], list[KubeObject]]:
    """The objects that the manifests hold, and those that their workloads would make."""
    held, workloads = [], {}
    for manifest in manifests:
        if found := kube_object(manifest):
            unapplied = isinstance(found, Pod) and not found.spec.node_name and not manifest.get("status")
            held.append(replace(found, status=_PENDING) if unapplied else found)
        elif _is_new_workload(manifest):
            workload = _read(manifest)
            # As with `kubectl apply`, the last manifest of a name stands.
            workloads[workload.kind, workload.namespace, workload.metadata.name] = (workload, manifest)
    total = sum(workload.count for workload, _ in workloads.values())
    if total > MOST_PODS:
        raise UserError(f"The manifests ask for {total:,} pods, and plan takes up to {MOST_PODS:,}. Check `replicas`.")
    return held, [made for workload, manifest in workloads.values() for made in _expand(workload, manifest)]


def _is_new_workload(manifest: Manifest) -> bool:
    """`kubectl create --dry-run` writes a status of zeros, which says as little as none."""
    version, status = _VERSIONS.get(manifest["kind"]), manifest.get("status")
    applied = any(status.values()) if isinstance(status, dict) else bool(status)
    return version is not None and manifest.get("apiVersion", version) == version and not applied


def _read(manifest: Manifest) -> _Workload:
    name = manifest["metadata"].setdefault("name", manifest["metadata"].get("generateName", ""))
    if not name:
        raise UserError(f"{manifest.where}: this {manifest['kind']} has no name. Set metadata.name.")
    try:
        return msgspec.convert(manifest, _Workload, strict=False)
    except msgspec.ValidationError as error:
        raise UserError(
            f"{manifest.where}: {manifest['kind']} {name!r} is not valid: {explain(error)}. Fix that field."
        ) from None


def _expand(workload: _Workload, manifest: Manifest) -> Iterator[KubeObject]:
    kind, name, namespace, spec = workload.kind, workload.metadata.name, workload.namespace, workload.spec
    labels, owner = spec.template.metadata.labels, Owner(_VERSIONS[kind], kind, name, controller=True)
    # The labels that controllers add, which `matchLabelKeys` often names.
    if kind == "Deployment":
        labels, owner = labels | {"pod-template-hash": "new"}, replace(owner, kind="ReplicaSet", name=f"{name}-new")
    elif kind == "StatefulSet":
        labels = labels | {"controller-revision-hash": f"{name}-new"}
    elif kind == "Job":
        labels = labels | {"job-name": name, "batch.kubernetes.io/job-name": name}
    first = spec.ordinals.start if kind == "StatefulSet" else 0
    ephemeral = _ephemeral_claims(manifest)
    for number in range(first, first + workload.count):
        pod = f"{name}-{number}" if kind == "StatefulSet" else f"{name}-{kind.lower()}-{number}"
        claims = {f"{found.metadata.name}-{pod}": found.spec for found in spec.volume_claim_templates}
        mounts = tuple(Volume(claim, ClaimSource(claim)) for claim in claims)
        for claim, wanted in (claims | {f"{pod}-{volume}": wanted for volume, wanted in ephemeral.items()}).items():
            yield PersistentVolumeClaim(
                Metadata(claim, namespace, f"PersistentVolumeClaim/{namespace}/{claim}"), wanted
            )
        metadata = Metadata(
            pod,
            namespace,
            f"Pod/{namespace}/{pod}",
            labels=labels,
            annotations=spec.template.metadata.annotations,
            owner_references=(owner,),
        )
        template = spec.template.spec
        yield Pod(metadata, replace(template, volumes=template.volumes + mounts) if mounts else template, _PENDING)


def _ephemeral_claims(manifest: Manifest) -> dict[str, ClaimSpec]:
    """By volume name. The allow-list keeps nothing of an ephemeral volume, since in a cluster its claim exists."""
    claims = {}
    for volume in (manifest["spec"]["template"].get("spec") or {}).get("volumes") or ():
        if source := volume.get("ephemeral"):
            try:
                claims[volume.get("name", "")] = msgspec.convert(source.get("volumeClaimTemplate"), _ClaimTemplate).spec
            except msgspec.ValidationError as error:
                raise UserError(f"{manifest.where}: an ephemeral volume is not valid: {explain(error)}.") from None
    return claims
