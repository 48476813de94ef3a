from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand, CommandError, CommandParser

from jobdeck.errors import InputError
from jobs.backends.base import BackendError
from jobs.clusters.kueue_admission import set_admission
from jobs.ops import bootstrap
from jobs.secrets import upkeep as secrets
from portal.text.names import check_namespace
from quotas.models import Cluster


class Command(BaseCommand):
    help = "Create the first operator and the default queue, and send jobs to a cluster. It can be run again."

    def add_arguments(self, parser: CommandParser) -> None:
        source = parser.add_mutually_exclusive_group(required=True)
        source.add_argument("--kubeconfig", type=Path, help="Every process must have it at this path.")
        source.add_argument("--in-cluster", action="store_true", help="Use the service account of the portal's pod.")
        parser.add_argument("--namespace", type=check_namespace, help="For queues that name none.")
        parser.add_argument("--admission", choices=Cluster.Admission.values, help="Who admits the cluster's jobs.")

    def handle(self, *args: Any, **options: Any) -> None:
        bootstrap.ensure_first_operator()
        try:
            cluster = bootstrap.use_cluster(
                options["kubeconfig"], in_cluster=options["in_cluster"], namespace=options["namespace"]
            )
            for warning in set_admission(cluster, options["admission"] or cluster.admission, actor=None):
                self.stderr.write(f"Warning: {warning}")
        except (BackendError, InputError) as error:
            raise CommandError(error) from None
        if settings.HAS_SECRET_KEY and (lost := secrets.count_by_key()["lost"]):
            self.stderr.write(f"Warning: {secrets.say_lost(lost)} Give the former key as JOBDECK_OLD_ENCRYPTION_KEY.")
        self.stdout.write(f"Jobs go to cluster {cluster}.")
        if bootstrap.password_file(bootstrap.ADMIN).exists():
            self.stdout.write(f"The first password and token are in {settings.DATA_DIR}.")
