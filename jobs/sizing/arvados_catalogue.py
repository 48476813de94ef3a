"""Arvados' `InstanceTypes`, from a whole cluster config or by themselves."""

import re
from dataclasses import replace
from decimal import Decimal
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field, TypeAdapter, ValidationError

from jobdeck.errors import InputError, Problem
from jobs.sizing.catalogue import InstanceType
from portal.text import yaml
from portal.text.names import check_label_value
from portal.text.validation import findings, parsed_by
from portal.text.yaml import KeyPath


def _bytes(text: str) -> int:
    """Here `16GB` is decimal and `128MiB` binary."""
    match = re.fullmatch(r"([0-9]{1,18}(?:\.[0-9]+)?) ?(?:([KMGTP])(i)?)?B?", text.strip())
    if not match:
        raise ValueError(f"“{text}” is not a size such as 16GB or 128MiB.")
    return int(Decimal(match[1]) * (1024 if match[3] else 1000) ** " KMGTP".index(match[2] or " "))


Size = Annotated[int, parsed_by(_bytes)]


class _Gpu(BaseModel):
    Stack: str | None = None
    DeviceCount: Annotated[int, Field(ge=0)] = 0


class _Entry(BaseModel):
    ProviderType: str | None = None
    VCPUs: Annotated[int, Field(gt=0)]
    RAM: Annotated[Size, Field(gt=0)]
    IncludedScratch: Size = 0
    AddedScratch: Size = 0
    Price: Annotated[Decimal, Field(ge=0)] | None = None
    Preemptible: bool = False
    GPU: _Gpu = _Gpu()
    CUDA: _Gpu = _Gpu()  # the older spelling


_ENTRIES = TypeAdapter(dict[Annotated[str, AfterValidator(check_label_value)], _Entry])


def is_arvados(text: str) -> bool:
    return bool(re.search(r"\bVCPUs\"?\s*:", text))


def read_arvados(text: str) -> tuple[list[InstanceType], list[str]]:
    """The types, and warnings. An on-demand entry and a preemptible one of the same provider type become one."""
    document = yaml.load(text)
    path, config = _find_config(document.data)
    try:
        entries = _ENTRIES.validate_python(config.get("InstanceTypes", config))
    except ValidationError as error:
        path = (*path, "InstanceTypes") if "InstanceTypes" in config else path
        raise document.errors(((*path, *inner), message) for inner, message in findings(error)) from None
    containers = config.get("Containers")
    factor = str(containers.get("PreemptiblePriceFactor") or 0) if isinstance(containers, dict) else "0"
    spot_factor = Decimal(factor) if re.fullmatch(r"[0-9]*\.?[0-9]+", factor) else Decimal(0)

    types: dict[str, InstanceType] = {}
    warnings = []
    for key, entry in entries.items():
        new = _instance_type(key, entry, spot_factor, document.problem((*path, "InstanceTypes", key), ""))
        old = types.get(new.name)
        if old is None:
            types[new.name] = new
        elif old.market != new.market and new.market == "spot":
            types[new.name] = replace(old, market="", spot_price=new.spot_price)
        elif old.market == "spot" != new.market:
            types[new.name] = replace(new, market="", spot_price=old.spot_price)
        else:
            warnings.append(f"{key} is left out: {new.name} is already listed, and nodes cannot be told apart by more.")
        if new.gpu:
            warnings.append(f"Arvados does not say which GPU {key} has. Fill in its accelerator column.")
    return list(types.values()), warnings


def _find_config(data: Any) -> tuple[KeyPath, dict[str, Any]]:
    if not isinstance(data, dict):
        raise InputError("InstanceTypes is a map from each type's name to its settings.")
    clusters = data.get("Clusters")
    for name, config in clusters.items() if isinstance(clusters, dict) else []:
        if isinstance(config, dict) and "InstanceTypes" in config:
            return ("Clusters", name), config
    return (), data


def _instance_type(key: str, entry: _Entry, spot_factor: Decimal, place: Problem) -> InstanceType:
    try:
        name = check_label_value(entry.ProviderType or key)
    except ValueError as error:
        raise InputError.of(replace(place, message=str(error))) from None
    count, is_amd = entry.GPU.DeviceCount or entry.CUDA.DeviceCount, entry.GPU.Stack == "rocm"
    twin_price = entry.Price * spot_factor if entry.Price is not None and spot_factor else None
    return InstanceType(
        name=name,
        cpu=entry.VCPUs * 1000,
        memory=entry.RAM,
        gpu=0 if is_amd else count,
        extended={"amd.com/gpu": count} if is_amd and count else {},
        scratch=entry.IncludedScratch + entry.AddedScratch,
        price=None if entry.Preemptible else entry.Price,
        spot_price=entry.Price if entry.Preemptible else twin_price,
        market="spot" if entry.Preemptible else "" if spot_factor else "on_demand",
    )
