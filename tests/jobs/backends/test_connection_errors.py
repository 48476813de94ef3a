import pytest

from jobs.backends.base import Unreachable
from jobs.backends.kubernetes.api import Api, error_for
from jobs.backends.kubernetes.credentials import CredentialSource


def test_a_connection_that_fails_is_put_in_plain_words(stand_in):
    api = Api(CredentialSource(str(stand_in.kubeconfig)))
    stand_in.fault = lambda exchange: True  # it hangs up without an answer
    with pytest.raises(Unreachable, match=r"reached: Remote end closed connection without response\.$"):
        api.call("GET", "/version")
    stand_in.shutdown()
    stand_in.server_close()
    with pytest.raises(Unreachable, match=r"reached: Connection refused\.$"):
        api.call("GET", "/version")


def test_a_web_page_in_place_of_the_api_server_is_not_quoted():
    assert str(error_for(502, b"\n<html><h1>Bad Gateway</h1>")).startswith("A web page answered in place of Kubernetes")
