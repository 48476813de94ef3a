from jobs.sizing import arvados_catalogue, csv_catalogue
from jobs.sizing.catalogue import InstanceType


def read_catalogue(text: str) -> tuple[list[InstanceType], list[str]]:
    """The types in a CSV file or in Arvados' YAML, and warnings."""
    return arvados_catalogue.read_arvados(text) if arvados_catalogue.is_arvados(text) else csv_catalogue.read_csv(text)
