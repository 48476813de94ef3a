"""The images that a Dockerfile builds on, and what their names say."""

import re

DOCKER_HUB = "docker.io"
_FROM = re.compile(r"FROM\s+(?:--\S+\s+)*(\S+)(?:\s+AS\s+(\S+))?", re.IGNORECASE)
_COPY_OR_MOUNT = re.compile(r"(?:COPY|RUN)((?:\s+--\S+)+)", re.IGNORECASE)


def of(dockerfile: str) -> list[str]:
    """Those of FROM, COPY --from and RUN --mount, but not the file's own stages. Variables are left as they are."""
    images, stages = [], {"scratch"}
    for line in re.sub(r"\\[ \t]*\r?\n", " ", dockerfile).splitlines():
        if found := _FROM.fullmatch(line.strip()):
            names, stage = [found[1]], found[2] or ""
        elif found := _COPY_OR_MOUNT.match(line.strip()):
            names, stage = re.findall(r"\bfrom=([^\s,]+)", found[1]), ""
        else:
            continue
        images += [name.strip("\"'") for name in names if name.lower() not in stages and not name.isdecimal()]
        stages.add(stage.lower())
    return list(dict.fromkeys(images))


def registry_of(image: str) -> str:
    host, slash, _ = image.partition("/")
    return host if slash and ("." in host or ":" in host or host == "localhost") else DOCKER_HUB


def has_digest(image: str) -> bool:
    return "@" in image


def has_version(image: str) -> bool:
    """Whether its tag has a digit, as 3.13-slim has, and latest and nightly have not."""
    tag = image.rpartition("/")[2].partition(":")[2]
    return "$" not in image and any(character.isdigit() for character in tag)
