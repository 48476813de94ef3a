from quotas.models.claim import Average, Claim, FairShare
from quotas.models.cluster import Cluster, Inventory, KueueSetup
from quotas.models.tenant import Limit, Membership, Tenant, TenantQuerySet

__all__ = [
    "Average",
    "Claim",
    "Cluster",
    "FairShare",
    "Inventory",
    "KueueSetup",
    "Limit",
    "Membership",
    "Tenant",
    "TenantQuerySet",
]
