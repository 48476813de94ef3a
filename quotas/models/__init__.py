from quotas.models.billing import Billing, BudgetAlarm, Charge, ClosedStatement, Month, Spending
from quotas.models.claim import Average, Claim, FairShare
from quotas.models.cluster import Cluster, Inventory, KueueSetup
from quotas.models.summary import Summarised, Summary
from quotas.models.tenant import Limit, Membership, Service, Tenant, TenantQuerySet

__all__ = [
    "Average",
    "Billing",
    "BudgetAlarm",
    "Charge",
    "Claim",
    "ClosedStatement",
    "Cluster",
    "FairShare",
    "Inventory",
    "KueueSetup",
    "Limit",
    "Membership",
    "Month",
    "Service",
    "Spending",
    "Summarised",
    "Summary",
    "Tenant",
    "TenantQuerySet",
]
