import logging
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest

from portal.core.files import s3 as buckets
from portal.core.files import storages, store
from portal.core.files.s3_address import S3Address, parse
from portal.core.files.storages import Damaged, StoreError
from tests.helpers import free_port
from tests.services.file_store import read_file
from tests.services.portal import clean_environment


@pytest.mark.parametrize(
    ("url", "address"),
    [
        ("s3://bucket", S3Address("bucket", "", "", "")),
        ("s3://Old_Bucket//a/b/?region=auto", S3Address("Old_Bucket", "a/b/", "", "", region="auto")),
        ("s3://KEY:a/b+c@d:e#=@bucket/a", S3Address("bucket", "a/", "KEY", "a/b+c@d:e#=")),
        ("s3://KEY:%2F%3F%25@b?endpoint=http://[::1]:9000", S3Address("b", "", "KEY", "/?%", "http://[::1]:9000")),
    ],
)
def test_an_address_is_read_as_people_paste_it(url, address):
    assert parse(url) == address


@pytest.mark.parametrize(
    ("url", "complaint"),
    [
        ("https://KEY:hush@bucket", "must have the form"),
        ("s3://KEY:hush", "must have the form"),
        ("s3://hush@bucket", "must have the form"),
        ("s3://KEY:?hush@bucket", "must have the form"),
        ("s3://minio:9000/bucket", "must have the form"),
        ("s3://bucket?hush", "only the options endpoint and region"),
        ("s3://bucket?region=a&region=b", "each once"),
        ("s3://bucket?endpoint=minio:9000", "The endpoint in JOBDECK_S3_URL must be like"),
        ("s3://bucket?endpoint=https://KEY:hush@minio", "The endpoint"),
        ("s3://bucket?region=", "The region"),
    ],
)
def test_a_wrong_address_is_refused_without_being_repeated(url, complaint):
    with pytest.raises(ValueError, match=complaint) as refusal:
        parse(url)
    assert "hush" not in str(refusal.value)


def test_a_wrong_address_stops_the_start():
    env = clean_environment(JOBDECK_S3_URL="s3://KEY:hush@bucket?regoin=eu")
    result = subprocess.run([sys.executable, "-c", "import portal.settings"], env=env, capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stderr == "JOBDECK_S3_URL takes only the options endpoint and region, each once.\n"


def test_a_full_part_is_kept_with_an_encoded_secret_or_with_keys_from_the_environment(db, s3, settings, monkeypatch):
    url, content = s3.new_url(), bytes(store.PART_BYTES + 1)
    settings.S3_URL = url.replace(s3.secret, quote(s3.secret, safe=""))
    store.write("uploads/a", [content])
    settings.S3_URL = url.replace(f"{s3.key}:{s3.secret}@", "")
    with pytest.raises(StoreError, match="Unable to locate credentials"):
        read_file("uploads/a")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", s3.key)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", s3.secret)
    assert read_file("uploads/a") == content
    settings.S3_URL = ""
    with pytest.raises(StoreError, match="JOBDECK_S3_URL is not set"):
        read_file("uploads/a")


def test_each_mistake_is_named_and_none_passes_for_a_missing_file(s3, settings, monkeypatch, caplog):
    monkeypatch.setattr(buckets, "TRIES", 1)
    caplog.set_level(logging.DEBUG)
    for right, wrong, why in [
        (s3.secret, s3.secret + "x", "SignatureDoesNotMatch"),
        (s3.key, s3.key + "x", "InvalidAccessKeyId"),
        (f"@{s3.bucket}", "@no-such-bucket", "NoSuchBucket"),
        (s3.endpoint, f"http://127.0.0.1:{free_port()}", "Could not connect"),
    ]:
        settings.S3_URL = s3.new_url().replace(right, wrong)
        with pytest.raises(StoreError, match=why) as failure:
            storages.at("s3").get("any")
        assert not isinstance(failure.value, Damaged)
        said = f"{failure.value} {caplog.text} {storages.describe('s3')}"
        assert s3.secret not in said and s3.key not in said


def test_requests_have_none_of_the_checksums_that_other_servers_refuse(web_server):
    web_server.RequestHandlerClass.do_PUT = web_server.RequestHandlerClass.do_POST
    buckets.Bucket(parse(f"s3://key:secret@bucket?endpoint={web_server.url}")).put("a", b"bytes")
    [(headers, body)] = web_server.requests
    assert body == b"bytes" and not [name for name in headers if "checksum" in name.lower()]


def test_a_key_that_a_server_repeats_is_hidden(web_server):
    web_server.statuses, web_server.text = [403], "<Error><Code>No</Code><Message>Who is AKIA1?</Message></Error>"
    with pytest.raises(StoreError, match=r"Who is \*\*\*\? \(No\)"):
        buckets.Bucket(parse(f"s3://AKIA1:secret@bucket?endpoint={web_server.url}")).get("a")


def test_in_an_outage_only_one_thread_waits(monkeypatch):
    monkeypatch.setattr(buckets, "TRIES", 1)
    monkeypatch.setattr(buckets, "TURN_SECONDS", 0)
    port = free_port()
    bucket = buckets.Bucket(parse(f"s3://key:secret@bucket?endpoint=http://127.0.0.1:{port}"))
    with pytest.raises(StoreError, match="Could not connect"):
        bucket.get("a")
    with socket.create_server(("127.0.0.1", port)) as server, ThreadPoolExecutor() as pool:
        first = pool.submit(bucket.get, "a")
        with server.accept()[0] as waiting:
            with pytest.raises(StoreError, match="Could not connect"):  # and not that it timed out
                bucket.get("b")
            waiting.recv(10_000)
            waiting.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nback")
            assert first.result() == b"back"
    assert not bucket._outage
