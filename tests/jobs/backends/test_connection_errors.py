import pytest

from jobs.backends.base import Unreachable
from jobs.backends.kubernetes.api import Api
from jobs.backends.kubernetes.credentials import Source


def test_a_connection_that_fails_is_put_in_plain_words(stand_in):
    api = Api(Source(str(stand_in.kubeconfig)))
    stand_in.fault = lambda exchange: True  # it hangs up without an answer
    with pytest.raises(Unreachable, match=r"reached: Remote end closed connection without response\.$"):
        api.call("GET", "/version")
    stand_in.shutdown()
    stand_in.server_close()
    with pytest.raises(Unreachable, match=r"reached: Connection refused\.$"):
        api.call("GET", "/version")
