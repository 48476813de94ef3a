from quotas.models.billing import Billing, BudgetAlarm, Charge, Month, Spending
from quotas.models.claim import Average, Claim, FairShare
from quotas.models.cluster import Cluster, Inventory, KueueSetup
from quotas.models.day import Day, DayJob, DayLine
from quotas.models.department import Department, DepartmentQuerySet, Limit, Membership, Service
from quotas.models.invitation import Invitation
from quotas.models.statement import ClosedStatement
from quotas.models.summary import Summarised, Summary
