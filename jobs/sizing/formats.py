from jobs.sizing import arvados, csv_catalogue
from jobs.sizing.catalogue import InstanceType


def read_catalogue(text: str) -> tuple[list[InstanceType], list[str]]:
    """The types in a CSV file or in Arvados' YAML, and warnings."""
    return arvados.read_arvados(text) if arvados.is_arvados(text) else csv_catalogue.read_csv(text)
