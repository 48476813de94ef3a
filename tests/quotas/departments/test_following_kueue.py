import pytest

from portal.core.models import AuditEntry
from portal.text import yaml
from quotas.departments import actions, kueue_adoption, store
from quotas.engine.tree import Quota
from quotas.models import Cluster, Department
from quotas.spec.departments import Role
from tests.quotas.formats.test_quota_files import cpu, kueue_object


@pytest.fixture
def cluster(db):
    return Cluster.objects.create(name="test", backend="kubernetes", admission="kueue")


def adopt(cluster, *objects):
    listed = [yaml.load(each).data for each in objects]
    return kueue_adoption.adopt(cluster, listed)


def queue(name, **spec):
    return kueue_object("ClusterQueue", name, cpu("2"), **{"cohortName": "lab"} | spec)


def test_leaving_kueue_gives_departments_their_own_settings_back(cluster, operator, research):
    actions.change_department(
        research, quota=Quota({"cpu": 500}), overrides={"test": Quota({"cpu": 700})}, actor=operator
    )
    actions.create_department("inside", parent="research", actor=operator)
    before = store.load()
    adopt(cluster, queue("research", stopPolicy="Hold"), queue("new"))
    adopted = store.load()["research"]
    assert (adopted.parent, adopted.is_paused, adopted.overrides["test"].minimum) == ("lab", True, {"cpu": 2000})
    assert research in Department.objects.queues()

    entries = AuditEntry.objects.count()
    adopt(cluster, queue("research", stopPolicy="Hold"), queue("new"))
    assert AuditEntry.objects.count() == entries
    assert kueue_adoption.abandon(cluster) == ["lab", "new"]
    assert {name: store.load()[name] for name in before} == before


def test_what_kueue_drops_is_archived_unless_it_has_members(cluster, operator):
    adopt(cluster, queue("bare"), queue("staffed"), queue("other", cohortName="elsewhere"))
    actions.change_department(Department.objects.get(name="staffed"), members={"operator": Role.OWNER}, actor=operator)
    assert adopt(cluster).departments == {}
    assert sorted(store.load()) == ["lab", "root", "staffed"]


def test_objects_that_cannot_be_adopted_leave_the_last_good_state(cluster):
    adopt(cluster, queue("a"))
    before = store.load()
    setup = adopt(cluster, queue("a"), kueue_object("Cohort", "lab", parentName="lab"))
    assert ("cycle" in setup.problem, store.load()) == (True, before)


def test_a_queue_may_share_its_name_with_a_cohort_or_the_root(cluster):
    setup = adopt(cluster, queue("lab"), queue("root"))
    assert setup.departments == {
        "Cohort/lab": "lab",
        "ClusterQueue/lab": "lab-queue",
        "ClusterQueue/root": "root-queue",
    }
